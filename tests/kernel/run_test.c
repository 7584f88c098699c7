/* plimsoll run, as a user meets it. */
#include <pty.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/json.h"
#include "kernel/files.h"
#include "kernel/truth.h"
#include "support/contents.h"

#define MIB PL_MIB
#define RUN "$PLIMSOLL run --dir . --report ../report.json 2>../stderr "
#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups "

struct report {
    int64_t used, peak, unlinked, inodes;
    bool exceeded, by_probes;
};

static struct report read_report(void)
{
    PL_AUTO(pl_freep) char *text = NULL;
    PL_AUTO(pl_json_freep) pl_json *json = NULL;
    assert_ok(pl_file_read(AT_FDCWD, "../report.json", MIB, &text, NULL));
    assert_ok(pl_json_parse(text, strlen(text), &json, NULL));
    assert_true(pl_json_is_bool(pl_json_at(json, "exceeded")));
    assert_true(pl_json_string_is(json, "meter", "bpf") ||
                pl_json_string_is(json, "meter", "walk"));
    return (struct report){
        pl_json_integer_or(json, "usedBytes", -1),
        pl_json_integer_or(json, "peakBytes", -1),
        pl_json_integer_or(json, "unlinkedBytes", -1),
        pl_json_integer_or(json, "inodes", -1),
        pl_json_is_true(json, "exceeded"),
        pl_json_string_is(json, "meter", "bpf"),
    };
}

static void assert_said(const char *part)
{
    PL_AUTO(pl_freep) char *text = NULL;
    assert_ok(pl_file_read(AT_FDCWD, "../stderr", MIB, &text, NULL));
    assert_holds(text, part);
}

static void assert_ended(const char *pid_file)
{
    assert_ok(shell("test -s %s && ! test -e /proc/$(cat %s)", pid_file, pid_file));
}

static void a_writer_is_stopped_at_the_limit(void **state)
{
    const char *const writers[] = { "bs=64k count=8192",
                                    SCALED("bs=512M count=1", "bs=128M count=1") };
    struct site *site = *state;

    for (size_t i = 0; i < PL_COUNT(writers); i++) {
        assert_int_equal(shell(RUN "--limit 100Mi -- dd if=/dev/zero of=big %s", writers[i]), 137);
        struct report report = read_report();
        assert_true(report.exceeded && report.by_probes);
        /* Where the kernel has the hooks, the one large write never begins. */
        int64_t least = shell("grep -q 'in one call' ../stderr") == 0 && i > 0 ? 0 : 100 * MIB;
        assert_in_range(measure_truth(site, NULL, 0).bytes, least,
                        (site_is_xfs(site) ? 104 : 101) * MIB);
        assert_in_range(report.peak, least, 104 * MIB);
        assert_said("passed its limit of 100Mi");
        assert_ok(unlink("big"));
    }
}

static void a_writer_just_under_the_limit_is_left_alone(void **state)
{
    assert_int_equal(shell(RUN "--limit 100Mi -- sh -c 'exec 3>held; "
                               "dd if=/dev/zero bs=1M count=99 >&3; sync held; sleep 0.3; exit 7'"),
                     7);
    struct report report = read_report();
    assert_false(report.exceeded);
    assert_int_equal(report.used, measure_truth(*state, NULL, 0).bytes);
    assert_in_range(report.peak, 99 * MIB, 99 * MIB + 64 * PL_KIB);
    assert_int_equal(report.inodes, 2);
}

static void the_whole_tree_is_stopped(void **state)
{
    assert_int_equal(shell(RUN "--limit 10Mi -- sh -c '(setsid sleep 600 & echo $! >../daemon); "
                               "head -c 50M /dev/zero >big; sleep 600'"),
                     137);
    assert_ended("../daemon");
}

static void the_report_is_read_before_the_rest_are_stopped(void **state)
{
    make_file("earlier", MIB);
    assert_ok(shell(RUN "sh -c 'exec 3>gone; rm gone; head -c 5M /dev/zero >&3; "
                        "sleep 600 & echo $! >../holder'"));
    struct report report = read_report();
    assert_int_equal(report.unlinked, 5 * MIB);
    assert_int_equal(report.used, measure_truth(*state, NULL, 0).bytes + 5 * MIB);
    assert_ended("../holder");
}

static void a_directory_already_too_full_starts_nothing(void **state)
{
    make_file("earlier", 2 * MIB);
    assert_int_equal(shell(RUN "--limit 1Mi -- touch started"), 137);
    assert_int_equal(access("started", F_OK), -1);
    assert_said("not started");
}

static void inodes_have_a_limit_too(void **state)
{
    assert_int_equal(shell(RUN "--inodes 50 -- touch $(seq 200)"), 137);
    assert_int_equal(read_report().inodes, 51);
    assert_said("limit of 50 inodes");
}

static void a_remade_directory_keeps_its_limit(void **state)
{
    assert_int_equal(shell(RUN "--limit 5Mi -- sh -c 'cd ..; rm -r scope; mkdir scope; "
                               "head -c 10M /dev/zero >scope/big; sleep 600'"),
                     137);
}

static void a_user_without_privileges_gets_the_walking_meter(void **state)
{
    assert_ok(shell("chmod 777 . .. && cp $PLIMSOLL ../plimsoll"));
    assert_int_equal(
        shell("PLIMSOLL=../plimsoll; " AS_NOBODY RUN "--limit 5Mi -- sh -c "
              "'(setsid sleep 600 & echo $! >../daemon); head -c 9M /dev/zero >big; sleep 600'"),
        137);
    assert_false(read_report().by_probes);
    assert_said("not permitted");
    assert_ended("../daemon");
}

static void the_command_does_not_outlive_its_limit(void **state)
{
    static const char *const users[] = { "", AS_NOBODY };
    assert_ok(shell("chmod 777 . .. && cp $PLIMSOLL ../plimsoll"));

    for (size_t i = 0; i < PL_COUNT(users); i++) {
        assert_ok(shell("rm -f ../daemon ../stderr ../cgroup"));
        assert_int_equal(
            shell(
                "PLIMSOLL=../plimsoll; %s" RUN
                "--limit 5Mi -- sh -c 'cat /proc/self/cgroup >../cgroup;"
                " (setsid sleep 600 & echo $! >../daemon); sleep 0.2; kill -KILL $PPID; sleep 600'",
                users[i]),
            137);
        AWAIT(*state, shell("grep -qsE '^State:.[^Z]' /proc/$(cat ../daemon)/status") != 0);
        AWAIT(*state, shell("name=$(grep -o 'plimsoll-run-.*' ../cgroup) &&"
                            " find /sys/fs/cgroup/ -name $name 2>/dev/null | grep -q .") != 0);
    }
}

static void statuses_and_signals_pass_through(void **state)
{
    assert_int_equal(shell(RUN "sh -c 'kill -USR2 $$'"), 140);
    assert_int_equal(shell(RUN "no-such-command"), 127);
    assert_int_equal(shell(RUN "sh -c 'trap \"exit 9\" TERM; kill $PPID; sleep 600 & wait'"), 9);
    assert_int_equal(shell(RUN "--meter bpf true"), 125);

    /* A child that the shell left us is not the command's. */
    assert_ok(shell("sleep 600 & echo $! >../bystander; exec " RUN "true"));
    assert_ok(shell("kill $(cat ../bystander)"));
}

/* Runs a script with `run` leading a terminal's session. Once the script has printed, types `key`,
 * or hangs up if it is 0. Returns the wait status. */
static int run_in_terminal(const char *wrapper, const char *script, char key)
{
    int terminal, status;
    pid_t pid = forkpty(&terminal, NULL, NULL, NULL);
    if (pid == 0) {
        signal(SIGINT, SIG_DFL);
        signal(SIGHUP, SIG_DFL);
        execl("/bin/sh", "sh", "-c", "exec " RUN "$0 sh -c \"$1\"", wrapper, script, NULL);
        _exit(EXIT_FAILURE);
    }
    assert_int_equal(read(terminal, &(char){ 0 }, 1), 1);
    if (key)
        assert_int_equal(write(hold(terminal), &key, 1), 1);
    else
        assert_ok(close(terminal));
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return status;
}

static void the_terminals_signals_reach_the_command(void **state)
{
    const char *script = "echo ready; exec sleep 20";
    assert_int_equal(run_in_terminal("env", script, 0), W_EXITCODE(128 + SIGHUP, 0));
    /* A shell goes on with its script unless the interrupted command dies of the signal. */
    assert_int_equal(run_in_terminal("env", script, CINTR), W_EXITCODE(0, SIGINT));
    assert_int_equal(run_in_terminal("setsid", script, CINTR), W_EXITCODE(0, SIGINT));
}

static void a_report_on_standard_output_follows_the_commands_own(void **state)
{
    assert_ok(shell("{ $PLIMSOLL run --dir . --report /dev/stdout echo first; echo last;"
                    "  $PLIMSOLL run --dir . --report /dev/fd/2 true; } >../stderr 2>&1"));
    assert_said("first\n{");
    assert_said("}\nlast\n");
}

static void mistakes_are_named_before_anything_runs(void **state)
{
    static const char *const cases[][2] = {
        { "--limit 100MB", "100Mi" },
        { "--limti 1Gi", "did you mean --limit" },
        { "--dir missing", "missing: No such file" },
        { "--report missing/report", "missing/report: No such file" },
        { "--inodes many", "\"many\" is not a whole number" },
        { "--on-limit refuse", "needs --limit or --inodes" },
        { "--on-limit refuse --limit 1Gi", "refuse cannot work on .: " },
    };
    for (size_t i = 0; i < PL_COUNT(cases); i++) {
        assert_int_equal(shell(RUN "%s -- touch started", cases[i][0]), 2);
        assert_said(cases[i][1]);
    }
    assert_int_equal(access("started", F_OK), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_ON_BOTH(a_writer_is_stopped_at_the_limit),
        TEST_ON_BOTH(a_writer_just_under_the_limit_is_left_alone),
        TEST_ON(the_whole_tree_is_stopped, EXT4),
        TEST_ON(the_report_is_read_before_the_rest_are_stopped, EXT4),
        TEST_ON(the_report_is_read_before_the_rest_are_stopped, TMPFS),
        TEST_ON(a_directory_already_too_full_starts_nothing, EXT4),
        TEST_ON(inodes_have_a_limit_too, EXT4),
        TEST_ON(a_remade_directory_keeps_its_limit, EXT4),
        TEST_ON(a_user_without_privileges_gets_the_walking_meter, EXT4),
        TEST_ON(the_command_does_not_outlive_its_limit, TMPFS),
        TEST_ON(statuses_and_signals_pass_through, TMPFS),
        TEST_ON(the_terminals_signals_reach_the_command, TMPFS),
        TEST_ON(a_report_on_standard_output_follows_the_commands_own, TMPFS),
        TEST_ON(mistakes_are_named_before_anything_runs, TMPFS),
    };
    char binary[PATH_MAX];
    if (!realpath("build/plimsoll", binary) || setenv("PLIMSOLL", binary, true) < 0)
        return EXIT_FAILURE;
    return RUN_KERNEL_TESTS("run", tests);
}
