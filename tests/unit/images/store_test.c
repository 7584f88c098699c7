#include "images/store.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "support/test.h"

#define STORE(name) PL_AUTO(pl_image_store_done) struct pl_image_store name = { 0 }

static const struct pl_image_policy policy = { .minimum_age_ns = 2 * PL_MINUTE,
                                               .kubelet_started_ns = PL_HOUR,
                                               .now_ns = 2 * PL_HOUR };

static struct pl_store_object *layer(struct pl_image_store *store, const char *name, int64_t bytes,
                                     struct pl_store_object *parent)
{
    struct pl_store_object *object = pl_store_object(store, "%s", name);
    assert_non_null(object);
    object->is_layer = true;
    object->bytes = bytes;
    pl_store_refer(store, object, parent);
    return object;
}

/* Its manifest takes one byte. */
static struct pl_store_object *image(struct pl_image_store *store, const char *name,
                                     struct pl_store_object *top, int64_t arrived_ns)
{
    struct pl_store_object *manifest = pl_store_object(store, "image %s", name);
    assert_non_null(manifest);
    manifest->bytes = 1;
    pl_store_refer(store, manifest, top);
    pl_store_add_image(store, manifest, arrived_ns);
    return manifest;
}

static int64_t unused(struct pl_image_store *store, struct pl_image_policy by)
{
    return pl_image_store_usage(store, &by).unused_bytes;
}

static void shared_layers_count_once_and_only_if_nobody_keeps_them(void **state)
{
    STORE(store);
    struct pl_store_object *base = layer(&store, "base", 1000, NULL);
    struct pl_store_object *old = image(&store, "old", layer(&store, "v1", 10, base), 0);
    struct pl_store_object *top = layer(&store, "v2", 100, base);
    image(&store, "new", top, 0);
    layer(&store, "of no image", 5000, NULL);
    assert_int_equal(unused(&store, policy), 1112);

    top->is_in_container = true;
    assert_int_equal(unused(&store, policy), 11);
    assert_int_equal(pl_image_store_usage(&store, &policy).kept_bytes, 6101);
    pl_store_add_root(old);
    assert_int_equal(unused(&store, policy), 0);
}

static void an_image_on_a_base_that_is_in_use_can_go(void **state)
{
    STORE(store);
    struct pl_store_object *base = layer(&store, "base", 1000, NULL);
    image(&store, "base", base, 0);
    image(&store, "app", layer(&store, "app", 10, base), 0);
    base->is_in_container = true;
    assert_int_equal(unused(&store, policy), 11);
}

static void an_image_is_unused_once_the_kubelet_has_surely_known_it_long_enough(void **state)
{
    static const struct {
        int64_t arrived_minute, kubelet_minute, now_minute, expected;
    } cases[] = {
        { 100, 60, 106, 0 }, { 100, 60, 107, 11 }, { 10, 60, 61, 0 },
        { 10, 60, 62, 11 },  { 59, 60, 62, 11 },   { 10, 0, 17, 11 },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        STORE(store);
        image(&store, "app", layer(&store, "app", 10, NULL), cases[i].arrived_minute * PL_MINUTE);
        struct pl_image_policy then = { 2 * PL_MINUTE, cases[i].kubelet_minute * PL_MINUTE,
                                        cases[i].now_minute * PL_MINUTE };
        assert_int_equal(unused(&store, then), cases[i].expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_layers_count_once_and_only_if_nobody_keeps_them),
        cmocka_unit_test(an_image_on_a_base_that_is_in_use_can_go),
        cmocka_unit_test(an_image_is_unused_once_the_kubelet_has_surely_known_it_long_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
