/* A node's filesystem, laid out in a temporary directory. */
#pragma once

#include "node/host.h"

#define POD_UID "0a1b2c3d-1111-2222-3333-444455556666"
#define POD_SLICE "kubepods-burstable-pod0a1b2c3d_1111_2222_3333_444455556666.slice"
#define CRIO_BUNDLES "/run/containers/storage/overlay-containers"

struct fixture {
    char root[64];
    struct pl_host host;
};

/* cmocka fixtures: the state is a struct fixture. */
int fixture_setup(void **state);
int fixture_teardown(void **state);
#define ON_NODE(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

/* Runs a shell command in the fixture's root. */
__attribute__((format(printf, 2, 3))) void fixture_run(const struct fixture *fixture,
                                                       const char *format, ...);

/* Each writes a bundle's config.json. A NULL `name` makes it the sandbox's. */
void put_containerd_bundle(const struct fixture *fixture, const char *state, const char *id,
                           const char *name, const char *cgroups_path);
void put_crio_bundle(const struct fixture *fixture, const char *layer, const char *id,
                     const char *name, const char *cgroups_path);
