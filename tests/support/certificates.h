#pragma once

/* A scratch directory with keys made by the openssl command:
 *   ca.crt                     signs the next two
 *   server.{crt,key}           for 127.0.0.1 and api.test
 *   client.{crt,key}           CN=test-client
 *   stranger.{crt,key}         self-signed, CN=stranger, for 127.0.0.1
 * These are cmocka group fixtures: the state is the directory's path. */
int certificates_setup(void **state);
int certificates_teardown(void **state);

/* The path of a file in that directory, valid until the teardown. */
const char *certificates_file(const char *name);
