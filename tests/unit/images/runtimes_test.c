#include "images/runtimes.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/number.h"
#include "base/text.h"
#include "images/bolt.h"
#include "support/test.h"

/* The two databases of a lab's containerd, with three pods' containers. By du, its blobs and
 * committed snapshots took this much. */
#define DATABASES "tests/unit/images/containerd-1.6.tar.gz"
#define DU_BYTES (58324 * PL_KIB)
#define LAYERS "io.containerd.snapshotter.v1.overlayfs/snapshots"
#define METADATA "io.containerd.metadata.v1.bolt/meta.db"

#define STORE(name) PL_AUTO(pl_image_store_done) struct pl_image_store name = { 0 }

static const struct pl_image_policy any_age = { .now_ns = INT64_MAX - 1 };

static void run(const char *root, const char *script)
{
    PL_AUTO(pl_freep) char *command = pl_text_format("set -e; R=%s; %s", root, script);
    assert_ok(system(command));
}

static int setup(void **state)
{
    *state = mkdtemp(pl_text_format("%s/plimsoll-images-XXXXXX", getenv("TMPDIR") ?: "/tmp"));
    run(*state, "tar xzf " DATABASES " -C $R; mkdir $R/" LAYERS);
    return 0;
}

static int teardown(void **state)
{
    run(*state, "rm -r $R");
    free(*state);
    return 0;
}

static int read_store(const char *root, const char *layers, struct pl_image_store *store)
{
    char path[512];
    snprintf(path, sizeof(path), "%s/%s", root, layers);
    assert_non_null(pl_runtime_of(path));
    return pl_runtime_of(path)->read(&(struct pl_host){ .root = root }, path, store, NULL);
}

static void end_containers(void *object, void *unused)
{
    ((struct pl_store_object *)object)->is_in_container = false;
}

static void containerds_databases_agree_with_du(void **state)
{
    STORE(store);
    assert_ok(read_store(*state, LAYERS, &store));
    struct pl_image_usage usage = pl_image_store_usage(&store, &any_age);

    assert_in_range(usage.kept_bytes + usage.unused_bytes, DU_BYTES * 99 / 100, DU_BYTES);
    assert_int_equal(usage.unused_bytes, 0);
    pl_table_visit(&store.objects, end_containers, NULL);
    assert_int_equal(pl_image_store_usage(&store, &any_age).unused_bytes, usage.kept_bytes);
    assert_int_equal(store.container_count, 3);
    for (size_t i = 0; i < store.container_count; i++)
        assert_true(pl_text_ends_with(store.containers[i].layer, "/fs"));
}

static void a_damaged_database_does_no_harm(void **state)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/" METADATA, (char *)*state);
    PL_AUTO(pl_closep) int fd = open(path, O_RDWR);
    off_t size = lseek(fd, 0, SEEK_END);
    unsigned seed = 1;
    int refusals = 0;

    /* Each page begins with its header and the offsets of its elements. */
    for (int round = 0; round < 300; round++) {
        STORE(store);
        off_t at = rand_r(&seed) % (size / 4096) * 4096 + rand_r(&seed) % 96;
        unsigned char sound, damaged = (unsigned char)rand_r(&seed);
        assert_int_equal(pread(fd, &sound, 1, at) + pwrite(fd, &damaged, 1, at), 2);
        refusals += read_store(*state, LAYERS, &store) < 0;
        pl_image_store_usage(&store, &any_age);
        assert_int_equal(pwrite(fd, &sound, 1, at), 1);
    }
    assert_true(refusals > 0);

    STORE(store);
    assert_ok(ftruncate(fd, 3 * 4096));
    assert_int_equal(read_store(*state, LAYERS, &store), -EBADMSG);
}

static void a_commit_during_a_reading_spoils_it(void **state)
{
    PL_AUTO(pl_freep) char *path = pl_text_format("%s/" METADATA, (char *)*state);
    struct pl_bolt bolt;

    assert_ok(pl_bolt_open(path, &bolt));
    run(*state, "cat $R/" LAYERS "/../metadata.db >$R/" METADATA);
    assert_int_equal(pl_bolt_close(&bolt), -EAGAIN);
}

static void crios_lists_give_the_same_graph(void **state)
{
    STORE(store);
    STORE(without_containers);
    run(*state,
        "cd $R; mkdir -p overlay overlay-layers overlay-containers overlay-images/old "
        "overlay-images/new;"
        "echo "
        "'[{\"id\":\"base\",\"diff-size\":1000},{\"id\":\"a\",\"parent\":\"base\",\"diff-size\":10}"
        ","
        "{\"id\":\"b\",\"parent\":\"base\",\"diff-size\":100}]' >overlay-layers/layers.json;"
        "echo '[{\"id\":\"old\",\"layer\":\"a\"},{\"id\":\"new\",\"layer\":\"b\"}]' "
        ">overlay-images/images.json");
    assert_int_equal(read_store(*state, "overlay", &without_containers), -ENOENT);

    run(*state, "printf %s '[{\"id\":\"c\",\"image\":\"new\",\"layer\":\"top\",\"metadata\":"
                "\"{\\\"name\\\":\\\"k8s_main_web_default_12-ab_0\\\"}\"}]' "
                ">$R/overlay-containers/volatile-containers.json");
    assert_ok(read_store(*state, "overlay", &store));
    assert_int_equal(pl_image_store_usage(&store, &any_age).unused_bytes, 10);
    assert_int_equal(store.container_count, 1);
    assert_string_equal(store.containers[0].pod_uid, "12-ab");
    assert_string_equal(store.containers[0].name, "main");
    assert_true(pl_text_ends_with(store.containers[0].layer, "/overlay/top/diff"));
}

static void crios_pinned_images_are_not_unused(void **state)
{
    static const struct {
        const char *file, *text;
        int64_t unused_bytes;
    } cases[] = {
        { "crio.conf", "[crio.image]\n# pinned_images = [\"quay.io/a/one:1\"]\n", 11 },
        { "crio.conf", "[crio.image]\npinned_images = []\nother = [\"one\"]\n", 11 },
        { "crio.conf", "[crio.image]\npinned_images=[\"\", \"quay.io/a/one:1\"]", 10 },
        { "crio.conf.d/50-pins",
          "\xef\xbb\xbf[crio.image]\r\n  pinned_images = [ # [sic]\r\n"
          "  # 'one',\r\n  'quay.io/b/*',\r\n]\r\n",
          1 },
        { "crio.conf.d/more/pins.conf", "crio.image.\"pinned_images\" = [\"*ONE*\", \"*two*\"]",
          0 },
        { "crio.conf", "pinned_images = [\"*\"]", 0 },
        { "crio.conf", "pinned_images = [\"two", 1 },
    };
    run(*state, "cd $R; mkdir -p overlay overlay-layers overlay-containers overlay-images/1 "
                "overlay-images/2 etc/crio/crio.conf.d/more;"
                "echo '[{\"id\":\"a\",\"diff-size\":1},{\"id\":\"b\",\"diff-size\":10}]' "
                ">overlay-layers/layers.json;"
                "echo '[{\"id\":\"1\",\"layer\":\"a\",\"names\":[\"x\",\"quay.io/a/one:1\"]},"
                "{\"id\":\"2\",\"layer\":\"b\",\"names\":[\"quay.io/b/two:2\"]}]' "
                ">overlay-images/images.json;"
                "printf %s '[{\"metadata\":\"{\\\"name\\\":\\\"k8s_a_b_c_d_0\\\"}\"}]' "
                ">overlay-containers/containers.json");

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        STORE(store);
        PL_AUTO(pl_freep)
        char *path = pl_text_format("%s/etc/crio/%s", (char *)*state, cases[i].file);
        PL_AUTO(pl_closep) int fd = open(path, O_CREAT | O_WRONLY, 0644);
        assert_true(dprintf(fd, "%s", cases[i].text) > 0);
        assert_ok(read_store(*state, "overlay", &store));
        assert_int_equal(pl_image_store_usage(&store, &any_age).unused_bytes,
                         cases[i].unused_bytes);
        assert_ok(unlink(path));
    }
}

#define WITH_STORE(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_STORE(containerds_databases_agree_with_du),
        WITH_STORE(a_damaged_database_does_no_harm),
        WITH_STORE(a_commit_during_a_reading_spoils_it),
        WITH_STORE(crios_lists_give_the_same_graph),
        WITH_STORE(crios_pinned_images_are_not_unused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
