#include "base/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/number.h"

#define NANO ((__int128)1000000000)
#define NANOS_MAX (NANO * NANO * NANO * NANO * 10)
#define DIGITS_MAX 128
#define EXPONENT_MAX 1000 /* anything further saturates, or rounds to one billionth */

static const char *const binary_suffixes[] = { "", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei" };
/* From 10^-9 up, in steps of 10^3. */
static const char *const decimal_suffixes[] = { "n", "u", "m", "", "k", "M", "G", "T", "P", "E" };

struct scale {
    enum pl_quantity_family family;
    int power_of_1024;
    int power_of_10;
};

static int parse_suffix(const char *suffix, struct scale *ret)
{
    for (int i = 0; i < (int)PL_COUNT(decimal_suffixes); i++) {
        if (strcmp(suffix, decimal_suffixes[i]) == 0) {
            *ret = (struct scale){ PL_QUANTITY_DECIMAL, .power_of_10 = 3 * i - 9 };
            return 0;
        }
    }
    for (int i = 1; i < (int)PL_COUNT(binary_suffixes); i++) {
        if (strcmp(suffix, binary_suffixes[i]) == 0) {
            *ret = (struct scale){ PL_QUANTITY_BINARY, .power_of_1024 = i };
            return 0;
        }
    }
    if ((*suffix != 'e' && *suffix != 'E') || isspace((unsigned char)suffix[1]))
        return -EINVAL;

    char *end;
    long exponent = strtol(suffix + 1, &end, 10);
    if (end == suffix + 1 || *end)
        return -EINVAL;
    exponent = pl_max(-EXPONENT_MAX, pl_min(exponent, EXPONENT_MAX));
    *ret = (struct scale){ PL_QUANTITY_EXPONENT, .power_of_10 = (int)exponent };
    return 0;
}

/* A number as written, so that no digit is lost before the one rounding at the end. */
struct decimal {
    unsigned char digits[DIGITS_MAX]; /* most significant first */
    int count;
    int fraction_count;
};

static const char *take_decimal(const char *text, struct decimal *number)
{
    bool in_fraction = false;
    for (; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        if (number->count == DIGITS_MAX)
            return NULL;
        number->digits[number->count++] = (unsigned char)(*text - '0');
        number->fraction_count += in_fraction;
    }
    return text;
}

static __int128 append_digit(__int128 value, int digit)
{
    return value >= NANOS_MAX / 10 ? NANOS_MAX : value * 10 + digit;
}

static __int128 nanos_rounded_up(struct decimal *number, struct scale scale)
{
    /* Long multiplication by the binary factor leaves a carry in front of the digits. */
    __int128 value = 0;
    for (int i = number->count - 1; i >= 0; i--) {
        value += (__int128)number->digits[i] << (10 * scale.power_of_1024);
        number->digits[i] = (unsigned char)(value % 10);
        value /= 10;
    }

    int kept = number->count - number->fraction_count + scale.power_of_10 + 9;
    bool inexact = false;
    for (int i = 0; i < pl_max(kept, number->count); i++) {
        int digit = i < number->count ? number->digits[i] : 0;
        if (i < kept)
            value = append_digit(value, digit);
        else
            inexact |= digit != 0;
    }
    return value + (inexact && value < NANOS_MAX);
}

int pl_quantity_parse(const char *text, struct pl_quantity *ret)
{
    struct decimal number = { 0 };
    struct scale scale;
    bool negative = *text == '-';

    const char *suffix = take_decimal(text + (negative || *text == '+'), &number);
    if (!*text || !suffix || parse_suffix(suffix, &scale) < 0)
        return -EINVAL;

    __int128 nanos = nanos_rounded_up(&number, scale);
    if (scale.family == PL_QUANTITY_BINARY && nanos > INT64_MAX * NANO)
        nanos = INT64_MAX * NANO;
    *ret = (struct pl_quantity){ negative ? -nanos : nanos, scale.family };
    return 0;
}

/* The API server trims the JSON text, in which only these two kinds of space stand unescaped. */
static size_t space_length(const char *text)
{
    return *text == ' ' ? 1 : strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

static const char *after_spaces(const char *text)
{
    while (space_length(text))
        text += space_length(text);
    return text;
}

static int parse_trimmed(const char *text, struct pl_quantity *ret)
{
    const char *start = after_spaces(text), *end = start;
    while (*end && !space_length(end))
        end++;
    if (!*end)
        return pl_quantity_parse(start, ret);

    char trimmed[DIGITS_MAX];
    if (*after_spaces(end) || end - start >= DIGITS_MAX)
        return -EINVAL;
    snprintf(trimmed, sizeof(trimmed), "%.*s", (int)(end - start), start);
    return pl_quantity_parse(trimmed, ret);
}

int pl_quantity_from_json(const pl_json *value, struct pl_quantity *ret)
{
    if (!value || pl_json_is_null(value))
        return -ENOENT;
    const char *text = pl_json_string(value, "");
    if (text)
        return parse_trimmed(text, ret);

    double number;
    if (pl_json_number(value, "", &number) < 0)
        return -EINVAL;
    /* Fifteen digits give back a fraction as it was typed. */
    char digits[DIGITS_MAX];
    snprintf(digits, sizeof(digits),
             number == floor(number) && fabs(number) < 1e21 ? "%.0f" : "%.15g", number);
    return pl_quantity_parse(digits, ret);
}

struct pl_quantity pl_quantity_from_bytes(int64_t bytes)
{
    return (struct pl_quantity){ bytes * NANO, PL_QUANTITY_BINARY };
}

static __int128 clamp(__int128 value, __int128 bound)
{
    if (value > bound)
        return bound;
    return value < -bound ? -bound : value;
}

struct pl_quantity pl_quantity_add(struct pl_quantity a, struct pl_quantity b)
{
    return (struct pl_quantity){ clamp(a.nanos + b.nanos, NANOS_MAX),
                                 a.nanos ? a.family : b.family };
}

static int64_t in_units(__int128 nanos, __int128 unit)
{
    __int128 away_from_zero = nanos < 0 ? 1 - unit : unit - 1;
    return (int64_t)clamp((nanos + away_from_zero) / unit, INT64_MAX);
}

int64_t pl_quantity_value(struct pl_quantity quantity)
{
    return in_units(quantity.nanos, NANO);
}

/* printf has no conversion for 128 bits. */
static struct pl_quantity_text spell(__int128 mantissa, const char *suffix)
{
    char digits[40], *first = digits + sizeof(digits) - 1;
    *first = '\0';
    for (__int128 rest = mantissa < 0 ? -mantissa : mantissa; rest; rest /= 10)
        *--first = (char)('0' + rest % 10);

    struct pl_quantity_text result;
    snprintf(result.text, sizeof(result.text), "%s%s%s", mantissa < 0 ? "-" : "", first, suffix);
    return result;
}

/* Divides by `base` while that is exact, at most `limit` times, and says how often. */
static size_t strip_factors(__int128 *mantissa, int base, size_t limit)
{
    size_t steps = 0;
    for (; steps < limit && *mantissa % base == 0; steps++)
        *mantissa /= base;
    return steps;
}

struct pl_quantity_text pl_quantity_format(struct pl_quantity quantity)
{
    __int128 mantissa = quantity.nanos;
    if (mantissa == 0)
        return (struct pl_quantity_text){ "0" };

    if (quantity.family == PL_QUANTITY_BINARY && mantissa % NANO == 0 &&
        mantissa / NANO / 1024 != 0) {
        mantissa /= NANO;
        size_t steps = strip_factors(&mantissa, 1024, PL_COUNT(binary_suffixes) - 1);
        return spell(mantissa, binary_suffixes[steps]);
    }
    if (quantity.family != PL_QUANTITY_EXPONENT) {
        size_t steps = strip_factors(&mantissa, 1000, PL_COUNT(decimal_suffixes) - 1);
        return spell(mantissa, decimal_suffixes[steps]);
    }

    char suffix[8] = "";
    signed char exponent = (signed char)(3 * (int)strip_factors(&mantissa, 1000, SIZE_MAX) - 9);
    if (exponent)
        snprintf(suffix, sizeof(suffix), "e%d", exponent);
    return spell(mantissa, suffix);
}

/* Explains a size that did not parse, or that parsed as thousandths of a byte. */
static int suggest_spelling(const char *text, struct pl_error *error)
{
    int number = (int)strspn(text, "0123456789.");
    const char *unit = text + number + strspn(text + number, " ");
    char prefix = (char)toupper((unsigned char)*unit);

    if (number > 0 && strcasecmp(unit, "B") == 0)
        return pl_fail(error, -EINVAL, "\"%s\" is not a size: write %.*s", text, number, text);
    if (number > 0 && prefix && strchr("KMGTPE", prefix)) {
        if (strcasecmp(unit + 1, "i") == 0 || strcasecmp(unit + 1, "iB") == 0)
            return pl_fail(error, -EINVAL, "\"%s\" is not a size: write %.*s%ci", text, number,
                           text, prefix);
        if (!unit[1] || strcasecmp(unit + 1, "B") == 0)
            return pl_fail(error, -EINVAL,
                           "\"%s\" is not a size: write %.*s%ci (powers of 1024) or %.*s%c "
                           "(powers of 1000)",
                           text, number, text, prefix, number, text, prefix == 'K' ? 'k' : prefix);
    }
    return pl_fail(error, -EINVAL,
                   "\"%s\" is not a size: write a number of bytes, or one such as 100Mi or 2G",
                   text);
}

int pl_size_parse(const char *text, int64_t *ret_bytes, struct pl_error *error)
{
    struct pl_quantity quantity;
    bool starts_with_number = isdigit((unsigned char)text[*text == '.']);

    if (!starts_with_number || strpbrk(text, "mun") || pl_quantity_parse(text, &quantity) < 0)
        return suggest_spelling(text, error);
    if (quantity.nanos >= INT64_MAX * NANO)
        return pl_fail(error, -ERANGE, "\"%s\" is too large: a size must be under 8Ei", text);
    *ret_bytes = pl_quantity_value(quantity);
    return 0;
}

struct pl_quantity_text pl_size_format(int64_t bytes)
{
    double value = (double)bytes;
    size_t step = 0;
    for (; fabs(value) >= 1023.95; step++)
        value /= 1024;

    struct pl_quantity_text result;
    value = round(value * 10) / 10;
    snprintf(result.text, sizeof(result.text), "%g%s", value, binary_suffixes[step]);
    return result;
}
