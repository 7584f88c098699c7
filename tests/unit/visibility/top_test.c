#include "capture.h"
#include "inspect/label_query.h"
#include "inspect/screen.h"
#include "kube/selector.h"
#include "support/allocation.h"
#include "support/quoted_json.h"

/* Node a has its images on a second disk, which "layers" is filling. */
static pl_json *two_nodes(void)
{
    // clang-format off
    return quoted_json(
        "{'nodes':["
        " {'name':'a','filesystems':["
        "  {'roles':'nodefs,logs','availableBytes':9100,'thresholdBytes':100,'podBytes':900,'otherBytes':100},"
        "  {'roles':'imagefs','availableBytes':700,'thresholdBytes':100,'podBytes':400,'otherBytes':1000}]},"
        " {'name':'b','filesystems':["
        "  {'roles':'nodefs,imagefs,logs','availableBytes':50,'thresholdBytes':100,'podBytes':200}]}],"
        "'pods':["
        " {'namespace':'x','name':'layers','node':'a','state':'ok','heldBytes':400,'inodes':9,"
        "  'growthBytesPerSecond':10,"
        "  'scopes':[{'kind':'memoryEmptyDir','name':'m','heldBytes':999,'growthBytesPerSecond':999},"
        "            {'kind':'layer','name':'c','heldBytes':400,'growthBytesPerSecond':10}]},"
        " {'namespace':'x','name':'volume','node':'a','state':'warning','heldBytes':900,"
        "  'growthBytesPerSecond':1,"
        "  'limits':[{'cause':'pod','limit':1020,'used':900,'growthPerSecond':1},"
        "            {'cause':'emptyDir','subject':'d','limit':500,'used':499,'nearest':true}],"
        "  'scopes':[{'kind':'emptyDir','name':'d','heldBytes':499}]},"
        " {'namespace':'w','name':'zero','node':'b','state':'over','heldBytes':200,"
        "  'limits':[{'cause':'pod','limit':0,'used':200,'nearest':true}],"
        "  'scopes':[{'kind':'logs','heldBytes':200}]}]}");
    // clang-format on
}

static char *table(const pl_json *source, enum pl_level level, bool color)
{
    PL_AUTO(pl_rows_done) struct pl_rows rows = { 0 };
    assert_ok(pl_rows_build(source, level, PL_ORDER_USED, &rows));
    return printed_by(color, pl_tables_print(terminal, &rows, level, (struct pl_table_style){ 0 }));
}

static void pods_show_the_nearest_limit_and_the_soonest_end(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *usage = two_nodes();
    PL_AUTO(pl_freep) char *text = table(usage, PL_LEVEL_PODS, false);
    assert_string_equal(
        text, "NAME    USED  LIMIT   USE%  GROWTH   FULL-IN  STATE    LIMITED-BY  MOSTLY-IN\n"
              "volume   900    500    99%    +1/s        2m  warning  emptyDir/d  emptyDir/d\n"
              "layers   400      -      -   +10/s  1m(disk)  ok       -           layer/c\n"
              "zero     200      0  >999%       -         -  over     pod         logs\n");
}

static void a_pod_with_a_quota_is_full_when_its_calls_fail(void **state)
{
    PL_AUTO(pl_json_freep)
    pl_json *usage = quoted_json(
        "{'pods':[{'name':'a','state':'refusing','heldBytes':850,'limits':[{'limit':1000,"
        "'quota':900,'used':850,'growthPerSecond':10}]},"
        "{'name':'b','state':'ok','heldBytes':500,'limits':[{'limit':1000,"
        "'quota':900,'used':500,'growthPerSecond':10}]}]}");
    PL_AUTO(pl_rows_done) struct pl_rows rows = { 0 };
    assert_ok(pl_rows_build(usage, PL_LEVEL_PODS, PL_ORDER_USED, &rows));
    assert_int_equal(rows.items[0].full_in_seconds, 0);
    assert_int_equal(rows.items[1].full_in_seconds, 40);
}

static void each_disk_names_its_own_largest_pod(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *usage = two_nodes();
    PL_AUTO(pl_freep) char *text = table(usage, PL_LEVEL_NODES, false);
    // clang-format off
    assert_string_equal(text,
        "NODE   USED  EVICTS-AT  USE%  GROWTH  FULL-IN  PODS  OTHER  DISK                 LARGEST-POD  TOP-GROWER\n"
        "a     1.4Ki        2Ki   70%       -        -   400   1000  imagefs              x/layers     -\n"
        "a      1000      9.8Ki   10%       -        -   900    100  nodefs,logs          x/volume     -\n"
        "b       200        150  133%       -        -   200      -  nodefs,imagefs,logs  w/zero       -\n");
    // clang-format on
}

static void the_worst_comes_first(void **state)
{
    static const char *const initials[] = {
        [PL_ORDER_USED] = "vlz",   [PL_ORDER_LIMIT] = "lvz", [PL_ORDER_PERCENT] = "zvl",
        [PL_ORDER_GROWTH] = "lvz", [PL_ORDER_FULL] = "lvz",  [PL_ORDER_INODES] = "lvz",
        [PL_ORDER_NAME] = "zlv",
    };
    PL_AUTO(pl_json_freep) pl_json *usage = two_nodes();

    for (enum pl_order order = 0; order < PL_COUNT(initials); order++) {
        PL_AUTO(pl_rows_done) struct pl_rows rows = { 0 };
        assert_ok(pl_rows_build(usage, PL_LEVEL_PODS, order, &rows));
        const char found[] = { *rows.items[0].name, *rows.items[1].name, *rows.items[2].name, 0 };
        assert_string_equal(found, initials[order]);
    }
}

static void a_tenants_names_cannot_drive_the_terminal(void **state)
{
    PL_AUTO(pl_json_freep)
    pl_json *files = quoted_json(
        "[{'pod':'p','path':'\\u001b]0;x\\u0007\\n%%s','holder':{'name':'é\\r','pid':7}}]");
    PL_AUTO(pl_freep) char *text = table(files, PL_LEVEL_FILES, false);
    assert_string_equal(text, "POD  SIZE  PLACE  UNLINKED  HELD-BY   PATH\n"
                              "p       0  -      no        é\\x0d(7)  \\x1b]0;x\\x07\\x0a%s\n");
}

static void a_frame_fits_its_window(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *usage = two_nodes();
    struct pl_frame frame = { usage, .failure = "refused", .width = 46, .height = 12 };
    PL_AUTO(pl_freep) char *text = printed_by(false, pl_screen_draw(terminal, &frame));

    assert_holds(text, "Not current: refused\n");
    assert_holds(text, "\033[2Kvolume   900    500   99%  [||||||]    +1/s\n");
    assert_holds(text, "\033[2Kand 1 more\n\033[J");

    for (frame.height = 1; frame.height < 15; frame.height++) {
        PL_AUTO(pl_freep) char *small = printed_by(true, pl_screen_draw(terminal, &frame));
        int lines = 0;
        for (const char *c = small; *c; c++)
            lines += *c == '\n';
        assert_in_range(lines, 0, frame.height - 1);
    }
}

static char *screen_of(const pl_json *usage, int width)
{
    struct pl_frame frame = { usage, .style.namespaces = true, .width = width, .height = 24 };
    return printed_by(false, pl_screen_draw(terminal, &frame));
}

static void long_names_give_way_to_the_figures(void **state)
{
    PL_AUTO(pl_json_freep)
    pl_json *usage = quoted_json(
        "{'pods':[{'namespace':'observability-production','state':'ok','heldBytes':500,"
        "'name':'prometheus-kube-prometheus-stack-prometheus-shard-1-0','growthBytesPerSecond':1,"
        "'limits':[{'cause':'pod','limit':1000,'used':500,'growthPerSecond':1,'nearest':true}]}]}");
    PL_AUTO(pl_freep) char *narrow = screen_of(usage, 80);
    PL_AUTO(pl_freep) char *middling = screen_of(usage, 120);
    PL_AUTO(pl_freep) char *broad = screen_of(usage, 200);

    assert_holds(
        narrow,
        "observa~oduction  prometh~hard-1-0   500   1000   50%  [|||   ]    +1/s    8m20s\n");
    assert_holds(middling, "[||||||      ]    +1/s    8m20s  ok\n");
    assert_holds(broad, "prometheus-kube-prometheus-stack-prometheus-shard-1-0");
    assert_holds(broad, "MOSTLY-IN\n");
}

static void a_name_is_cut_between_characters(void **state)
{
    struct pl_grid grid = { .max_width = 10, .essential_columns = 1 };
    pl_grid_add_heading(&grid, "~NAME");
    pl_grid_add(&grid, PL_TONE_PLAIN, "àáâãäåæçèéêëìíî");
    PL_AUTO(pl_freep) char *text = printed_by(false, pl_grid_print(&grid, terminal));
    assert_string_equal(text, "NAME\nàáâã~êëìíî\n");
}

static void a_wide_character_takes_two_columns(void **state)
{
    struct pl_grid grid = { .indent = 2 };
    pl_grid_add_heading(&grid, "HELD-BY");
    pl_grid_add_heading(&grid, "PATH");
    pl_grid_add(&grid, PL_TONE_PLAIN, "日本");
    pl_grid_add(&grid, PL_TONE_PLAIN, "/a\\b");
    PL_AUTO(pl_freep) char *text = printed_by(false, pl_grid_print(&grid, terminal));
    assert_string_equal(text, "  HELD-BY  PATH\n  日本     /a\\b\n");
}

/* The pods shown may be one namespace's, and the disk's largest in another. */
static void the_disks_above_the_pods_name_no_largest_pod(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *usage = two_nodes();
    PL_AUTO(pl_freep) char *text = screen_of(usage, 200);
    assert_holds(text, "OTHER  DISK\n");
}

static void a_scan_in_progress_is_mentioned(void **state)
{
    PL_AUTO(pl_json_freep)
    pl_json *usage = quoted_json("{'pods':[{'scopes':[{'state':'exact'},{'state':'scanning'}]},"
                                 "{'scopes':[{'state':'walked'}]}]}");
    PL_AUTO(pl_freep) char *text = screen_of(usage, 80);
    assert_holds(text, "pods still being scanned: 1;");
}

static void selectors_read_as_kubectls_do(void **state)
{
    static const struct {
        const char *text;
        int matches; /* or -EINVAL */
    } cases[] = {
        { "", 1 },
        { "app=web", 1 },
        { "app==web", 1 },
        { " app = web , a.io/in ", 1 },
        { "App=web", 0 },
        { "app!=web", 0 },
        { "tier!=x", 1 },
        { "a.io/in=", 1 },
        { "app in (db, web)", 1 },
        { "app notin (db,web)", 0 },
        { "tier notin (x)", 1 },
        { "!tier", 1 },
        { "!app", 0 },
        { "app=web,tier", 0 },
        { "app=web,", -EINVAL },
        { "=web", -EINVAL },
        { "app in web", -EINVAL },
        { "app in (web", -EINVAL },
        { "!app=web", -EINVAL },
        { "app web", -EINVAL },
        { "app=a=b", -EINVAL },
    };
    PL_AUTO(pl_json_freep) pl_json *labels = quoted_json("{'app':'web','a.io/in':''}");

    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        PL_AUTO(pl_json_freep) pl_json *selector = NULL;
        int found = pl_label_query_parse(cases[i].text, &selector, NULL)
                        ?: pl_selector_matches(selector, labels);
        if (found != cases[i].matches)
            fail_msg("\"%s\" gave %d", cases[i].text, found);
    }
}

static int draw_table(void *usage)
{
    PL_AUTO(pl_rows_done) struct pl_rows rows = { 0 };
    PL_AUTO(pl_fclosep) FILE *nowhere = fopen("/dev/null", "we");
    struct pl_terminal terminal = { nowhere };

    int r = pl_rows_build(usage, PL_LEVEL_PODS, PL_ORDER_USED, &rows);
    pl_tables_print(&terminal, &rows, PL_LEVEL_PODS, (struct pl_table_style){ .wide = true });
    return r ?: terminal.error;
}

static void tables_survive_failed_allocations(void **state)
{
    PL_AUTO(pl_json_freep) pl_json *usage = two_nodes();
    fail_each_allocation(draw_table, usage);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pods_show_the_nearest_limit_and_the_soonest_end),
        cmocka_unit_test(a_pod_with_a_quota_is_full_when_its_calls_fail),
        cmocka_unit_test(each_disk_names_its_own_largest_pod),
        cmocka_unit_test(the_worst_comes_first),
        cmocka_unit_test(a_tenants_names_cannot_drive_the_terminal),
        cmocka_unit_test(a_frame_fits_its_window),
        cmocka_unit_test(long_names_give_way_to_the_figures),
        cmocka_unit_test(a_name_is_cut_between_characters),
        cmocka_unit_test(a_wide_character_takes_two_columns),
        cmocka_unit_test(the_disks_above_the_pods_name_no_largest_pod),
        cmocka_unit_test(a_scan_in_progress_is_mentioned),
        cmocka_unit_test(selectors_read_as_kubectls_do),
        cmocka_unit_test(tables_survive_failed_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
