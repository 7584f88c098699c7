#include "disk/warning.h"

#include <inttypes.h>

#include "api/grower.h"
#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"

#define SOON_NS (10 * PL_MINUTE)
/* The pace must have lasted for a tenth of the time that is left. */
#define PROOF_SHARE 10
#define SHORTEST_PROOF_NS (5 * PL_SECOND)
/* A writer may work in bursts. */
#define LONGEST_PAUSE_NS (30 * PL_SECOND)
/* After this long without filling, a disk that fills again gets another warning. */
#define CALM_NS (10 * PL_MINUTE)
#define NAMED_GROWERS 3
/* A grower is named if it makes this share of the growth. */
#define NOTABLE_SHARE 20

static int64_t time_left_ns(struct pl_disk_outlook outlook)
{
    if (outlook.growth_per_second <= 0)
        return PL_UNLIMITED;
    __int128 left_ns = (__int128)pl_max(outlook.room, 0) * PL_SECOND / outlook.growth_per_second;
    return left_ns < PL_UNLIMITED ? (int64_t)left_ns : PL_UNLIMITED;
}

bool pl_warning_step(struct pl_warning_state *state, struct pl_disk_outlook outlook, int64_t now_ns)
{
    int64_t left_ns = time_left_ns(outlook);

    /* The average goes on for some seconds after a burst. */
    if (left_ns > SOON_NS || outlook.latest_growth_per_second < outlook.growth_per_second / 4) {
        if (now_ns - state->last_filling_ns > LONGEST_PAUSE_NS)
            state->filling_seconds = 0;
        state->has_warned &= now_ns - state->last_filling_ns < CALM_NS;
        return false;
    }
    state->filling_seconds++;
    state->last_filling_ns = now_ns;
    if (state->has_warned ||
        state->filling_seconds * PL_SECOND < pl_max(left_ns / PROOF_SHARE, SHORTEST_PROOF_NS))
        return false;
    state->has_warned = true;
    return true;
}

static char *list_growers(int64_t disk_pace, const pl_json *growers)
{
    char *list = pl_text_format("%s", "");
    int count = 0;

    PL_JSON_FOREACH (grower, growers) {
        int64_t pace = pl_json_integer_or(grower, "growthBytesPerSecond", 0);
        bool is_outside = pl_json_string_is(grower, "kind", "pod") &&
                          pl_json_integer_or(grower, "outsideBytes", 0) * 2 >
                              pl_json_integer_or(grower, "grownBytes", 0);
        if (!list || pace <= disk_pace / NOTABLE_SHARE || count++ >= NAMED_GROWERS)
            continue;
        PL_AUTO(pl_freep) char *earlier = list;
        list = pl_text_format("%s%s%s at %s/s%s", earlier, *earlier ? ", " : "",
                              pl_grower_format(grower).text, pl_size_format(pace).text,
                              is_outside ? " through a hostPath or local volume" : "");
    }
    return list;
}

char *pl_warning_text(const char *disk, struct pl_disk_outlook outlook, const pl_json *growers)
{
    PL_AUTO(pl_freep) char *list = list_growers(outlook.growth_per_second, growers);
    int64_t seconds = time_left_ns(outlook) / PL_SECOND;
    if (!list)
        return NULL;
    return pl_text_format("Disk %s %s the kubelet's eviction threshold%s%s, growing by %s/s. %s%s.",
                          disk, seconds ? "reaches" : "is at", seconds ? " in " : "",
                          seconds ? pl_duration_format(seconds * PL_SECOND).text : "",
                          pl_size_format(outlook.growth_per_second).text,
                          *list ? "It is being filled by " : "No grower stands out", list);
}

char *pl_warning_text_on_inodes(const char *disk, struct pl_disk_outlook outlook,
                                const struct pl_pod *pod, int64_t pods_pace)
{
    PL_AUTO(pl_freep)
    char *taker = pod && pods_pace > outlook.growth_per_second / NOTABLE_SHARE
                      ? pl_text_format("Pod %s/%s takes %" PRId64 " a second", pod->namespace,
                                       pod->name, pods_pace)
                      : pl_text_format("No pod takes them in its own storage");
    return taker ? pl_text_format(
                       "Disk %s reaches the kubelet's threshold of free inodes in %s, "
                       "losing %" PRId64 " a second. %s.",
                       disk, pl_duration_format(time_left_ns(outlook) / PL_SECOND * PL_SECOND).text,
                       outlook.growth_per_second, taker)
                 : NULL;
}
