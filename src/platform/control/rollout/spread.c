#include "platform/control/rollout/spread.h"

#include <math.h>

#include "base/checksum.h"
#include "base/mem.h"
#include "base/number.h"
#include "base/rng.h"
#include "base/strset.h"
#include "base/text.h"
#include "platform/control/rollout/prediction.h"

#define MAX_OUTPUTS 8
#define COLUMNS 32     /* of one output. Further parts are added to those. */
#define MAX_PARTS 1024 /* whose names are kept */
#define FIRST_LOOK 32
#define LOOKS 7
#define LEAST_TO_PASS 128
#define RESAMPLES 40
#define LARGEST 1e100
/* A rare label's share is small, so a few rows either way would count as a great shift. */
#define LEAST_SPREAD_OF_LABELS 0.15
#define ROWS_THAT_SHOW_A_COLLAPSE 12

struct output {
    struct strset parts;
    double *columns[COLUMNS]; /* each [pair][side], or NULL */
    size_t given[SIDES];      /* how many parts each version has had in it */
    bool has_fractions;
};

struct spread {
    struct strset names;
    struct output outputs[MAX_OUTPUTS];
    size_t count, count_at_look;
    enum side side; /* that is being added */
    bool was_complete;
    struct finding finding;
};

struct spread *spread_new(void)
{
    return NEW(struct spread);
}

void spread_free(struct spread *s)
{
    if (!s)
        return;
    for (struct output *o = s->outputs; o < s->outputs + MAX_OUTPUTS; o++) {
        strset_fini(&o->parts);
        for (size_t i = 0; i < COLUMNS; i++)
            free(o->columns[i]);
    }
    strset_fini(&s->names);
    free(s);
}

static uint32_t number_of(struct strset *set, struct slice name, uint32_t most)
{
    return set->count < most ? strset_add(set, name) : strset_find(set, name);
}

static void add_part(void *context, struct slice output, struct slice part, double value)
{
    struct spread *s = context;
    /* An output that only the new version has harms no caller. */
    uint32_t index = number_of(&s->names, output, s->side == SIDE_OLD ? MAX_OUTPUTS : 0);
    if (index == STRSET_NONE)
        return;
    struct output *o = &s->outputs[index];
    uint64_t number = number_of(&o->parts, part, MAX_PARTS);
    if (number == STRSET_NONE)
        number = checksum_of(part.data, part.size);
    double **column = &o->columns[number % COLUMNS];
    if (!*column)
        *column = NEW_ARRAY(double, (size_t)SPREAD_MAX_PAIRS *SIDES);
    (*column)[s->count * SIDES + s->side] += CLAMP(value, -LARGEST, LARGEST);
    o->given[s->side]++;
    o->has_fractions |= value != floor(value);
}

void spread_add(struct spread *s, const json_t *old_prediction, const json_t *new_prediction)
{
    if (s->count == SPREAD_MAX_PAIRS)
        return;
    s->side = SIDE_OLD;
    prediction_visit(old_prediction, add_part, s);
    s->side = SIDE_NEW;
    prediction_visit(new_prediction, add_part, s);
    s->count++;
}

size_t spread_count(const struct spread *s)
{
    return s->count;
}

struct point {
    double value;
    uint32_t pair, side;
};

static int compare_points(const void *a, const void *b)
{
    double x = ((const struct point *)a)->value, y = ((const struct point *)b)->value;
    return (x > y) - (x < y);
}

/* Sums over an output's columns, in its own unit. */
struct areas {
    double distance, spread[SIDES];
};

/* Both measures are areas: between the two distribution functions, and between one of them and the
 * step at its median. `weights` says how often each pair counts. */
static void add_areas(const struct point *sorted, size_t count, const uint16_t *weights,
                      struct areas *areas)
{
    double below[SIDES] = {0}, total = (double)count;
    for (size_t i = 0; i + 1 < count * SIDES; i++) {
        below[sorted[i].side] += weights[sorted[i].pair];
        double width = (sorted[i + 1].value - sorted[i].value) / total;
        areas->distance += fabs(below[SIDE_OLD] - below[SIDE_NEW]) * width;
        for (size_t side = 0; side < SIDES; side++)
            areas->spread[side] += MIN(below[side], total - below[side]) * width;
    }
}

static double shift_of(const struct areas *areas, double least_spread)
{
    double spread = MAX(areas->spread[SIDE_OLD], areas->spread[SIDE_NEW]);
    return areas->distance / MAX(spread, least_spread);
}

/* Row 0 counts each pair once, and the others are bootstrap resamples of the pairs. */
static uint16_t *draw_weights(size_t count)
{
    uint16_t *weights = NEW_ARRAY(uint16_t, (RESAMPLES + 1) * count);
    struct rng rng = rng_stream(0, RNG_SAMPLE, count);
    for (size_t row = 0; row <= RESAMPLES; row++)
        for (size_t i = 0; i < count; i++)
            weights[row * count + (row ? rng_below(&rng, count) : i)]++;
    return weights;
}

struct shift {
    double estimate, bias, error; /* the last is a standard error */
    double spread[SIDES];
    size_t unusual_rows; /* the most in which an old column is not at its median */
};

static size_t count_unusual(const struct point *sorted, size_t count)
{
    size_t seen = 0, unusual = 0;
    double median = 0;
    for (size_t i = 0; seen <= count / 2; i++) {
        seen += sorted[i].side == SIDE_OLD;
        median = sorted[i].value;
    }
    for (size_t i = 0; i < count * SIDES; i++)
        unusual += sorted[i].side == SIDE_OLD && sorted[i].value != median;
    return unusual;
}

static struct shift measure(const struct output *o, size_t count, const uint16_t *weights)
{
    struct shift shift = {0};
    struct areas areas[RESAMPLES + 1] = {0};
    struct point *points = NEW_ARRAY(struct point, count * SIDES);
    double size = 0;
    for (size_t c = 0; c < COLUMNS; c++) {
        if (!o->columns[c])
            continue;
        for (uint32_t i = 0; i < count * SIDES; i++)
            points[i] = (struct point){o->columns[c][i], i / SIDES, i % SIDES};
        qsort(points, count * SIDES, sizeof *points, compare_points);
        for (size_t row = 0; row <= RESAMPLES; row++)
            add_areas(points, count, weights + row * count, &areas[row]);
        size_t unusual = count_unusual(points, count);
        shift.unusual_rows = MAX(shift.unusual_rows, unusual);
        size += fabs(points[count].value);
    }
    free(points);

    /* Rounding alone must not look like a shift of an output that hardly varies. */
    double least = o->has_fractions ? size * 1e-4 + 1e-12 : LEAST_SPREAD_OF_LABELS;
    double squares = 0;
    shift.estimate = shift_of(&areas[0], least);
    for (size_t row = 1; row <= RESAMPLES; row++) {
        double off = shift_of(&areas[row], least) - shift.estimate;
        shift.bias += off / RESAMPLES;
        squares += off * off / RESAMPLES;
    }
    shift.error = sqrt(MAX(squares - shift.bias * shift.bias, 0));
    memcpy(shift.spread, areas[0].spread, sizeof shift.spread);
    return shift;
}

static struct finding judge_output(const struct spread *s, size_t index, const struct shift *shift,
                                   const struct standards *standards)
{
    struct shown name = text_shown(s->names.items[index]);
    struct number_text count = number_with_commas(s->count);
    if (shift->spread[SIDE_NEW] == 0 && shift->unusual_rows >= ROWS_THAT_SHOW_A_COLLAPSE)
        return finding_of(STANDING_WORSE,
                          "the new version gives %s \"%s\" for all of %s instances, where the old "
                          "one's varies",
                          s->outputs[index].given[SIDE_NEW] ? "the same" : "no", name.text,
                          count.text);

    /* A distance between samples overstates the true one, by more than the bootstrap sees. The last
     * term is for what a sample of this size may simply have missed. */
    double unseen = 3 / (double)s->count, tolerance = standards->spread;
    double surely = shift->estimate - 2 * MAX(shift->bias, 0) - unseen -
                    bounds_normal_z(standards->alarm_risk / LOOKS) * shift->error;
    double at_most =
        shift->estimate + bounds_normal_z(standards->pass_risk / LOOKS) * shift->error + unseen;
    enum standing standing = standing_of(surely, shift->estimate, at_most, tolerance);
    if (s->was_complete && standing != STANDING_WORSE)
        standing = shift->estimate > 2 * tolerance ? STANDING_WORSE : STANDING_GOOD;
    else if (standing == STANDING_GOOD && s->count < LEAST_TO_PASS)
        standing = STANDING_UNKNOWN;
    return finding_of(standing,
                      "on %s instances, \"%s\" has moved by %.2f (%.2f to %.2f) of its spread "
                      "where %.3g is tolerated; the spread is %.5g and was %.5g",
                      count.text, name.text, shift->estimate, MAX(surely, 0), at_most, tolerance,
                      shift->spread[SIDE_NEW], shift->spread[SIDE_OLD]);
}

static int gravity(enum standing standing)
{
    return standing == STANDING_GOOD ? 0 : (int)standing;
}

static struct finding look(const struct spread *s, const struct standards *standards)
{
    struct shift shifts[MAX_OUTPUTS];
    uint16_t *weights = draw_weights(s->count);
    bool any_varies = false;
    for (size_t i = 0; i < s->names.count; i++) {
        shifts[i] = measure(&s->outputs[i], s->count, weights);
        any_varies |= shifts[i].unusual_rows > 0;
    }
    free(weights);

    struct finding worst =
        finding_of(STANDING_UNCHECKED, "the predictions hold nothing to compare");
    for (size_t i = 0; i < s->names.count; i++) {
        if (any_varies && shifts[i].unusual_rows == 0)
            continue; /* a stamp, such as the model's name */
        struct finding finding = judge_output(s, i, &shifts[i], standards);
        if (gravity(finding.standing) >= gravity(worst.standing))
            worst = finding;
    }
    return worst;
}

struct finding spread_judge(struct spread *s, const struct standards *standards, bool is_complete)
{
    if (s->count < FIRST_LOOK && is_complete)
        return finding_of(STANDING_UNCHECKED,
                          "the traffic repeats %zu instance%s, too few to have a spread", s->count,
                          s->count == 1 ? "" : "s");
    if (s->count < FIRST_LOOK)
        return finding_of(STANDING_UNKNOWN, "only %zu distinct instances have been seen", s->count);
    is_complete |= s->count == SPREAD_MAX_PAIRS;
    if (s->count >= 2 * s->count_at_look || (is_complete && !s->was_complete)) {
        s->count_at_look = s->count;
        s->was_complete = is_complete;
        s->finding = look(s, standards);
    }
    return s->finding;
}
