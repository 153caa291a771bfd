#include "platform/control/rollout/accuracy.h"

#include <math.h>

#include "base/mem.h"
#include "base/number.h"
#include "platform/control/rollout/prediction.h"

#define MOST_WHOLE_CLASSES 100
#define LARGEST_ERROR 1e60

struct row {
    struct answer label, answers[SIDES];
};

/* scikit-learn gives classes as bare numbers too, but those are whole, and few. */
static bool is_regression(const struct row *rows, size_t count)
{
    double classes[MOST_WHOLE_CLASSES];
    size_t class_count = 0;
    bool is_continuous = false;
    for (const struct row *row = rows; row < rows + count; row++) {
        double label = row->label.number, answer = row->answers[SIDE_OLD].number;
        if (isnan(label) || row->answers[SIDE_OLD].kind != ANSWER_NUMBER)
            return false;
        size_t at = 0;
        while (at < class_count && classes[at] != label)
            at++;
        if (at == MOST_WHOLE_CLASSES || label != floor(label) || answer != floor(answer))
            is_continuous = true;
        else if (at == class_count)
            classes[class_count++] = label;
    }
    return is_continuous;
}

static const char *caveat(bool is_beyond_tolerance, bool is_worse)
{
    return is_beyond_tolerance && !is_worse ? ", but so few rows cannot tell it from chance" : "";
}

/* The interval of Agresti and Min (2005) for matched proportions. */
static struct finding compare_classes(const struct row *rows, size_t count,
                                      const struct standards *s)
{
    double right[SIDES] = {0}, lost = 0, gained = 0, n = (double)count;
    for (const struct row *row = rows; row < rows + count; row++) {
        bool old = answers_agree(&row->label, &row->answers[SIDE_OLD]);
        bool new = answers_agree(&row->label, &row->answers[SIDE_NEW]);
        right[SIDE_OLD] += old;
        right[SIDE_NEW] += new;
        lost += old && !new;
        gained += new && !old;
    }
    if (right[SIDE_OLD] == 0 && right[SIDE_NEW] == 0)
        return finding_of(STANDING_UNKNOWN,
                          "no label matches a prediction of either version; is the target right?");
    double fall = (lost - gained) / (n + 2);
    double error = sqrt(lost + gained + 1 - (lost - gained) * fall) / (n + 2);
    double margin = bounds_normal_z(s->alarm_risk) * error;
    bool is_worse = fall > s->accuracy && fall > margin;
    return finding_of(is_worse ? STANDING_WORSE : STANDING_GOOD,
                      "on %s labelled rows the new version is right for %.1f%% and the old for "
                      "%.1f%%, a change of %+.1f points (%+.1f to %+.1f) where a fall of %.3g is "
                      "tolerated%s",
                      number_with_commas(count).text, 100 * right[SIDE_NEW] / n,
                      100 * right[SIDE_OLD] / n, 100 * (gained - lost) / n, -100 * (fall + margin),
                      -100 * (fall - margin), 100 * s->accuracy,
                      caveat(fall > s->accuracy, is_worse));
}

static double squared_error(const struct row *row, enum side side)
{
    double error = fabs(row->answers[side].number - row->label.number);
    return MIN(error, LARGEST_ERROR) * MIN(error, LARGEST_ERROR);
}

/* The delta method, on the logarithm of the ratio of the two errors. */
static struct finding compare_values(const struct row *rows, size_t count,
                                     const struct standards *s)
{
    double mean[SIDES] = {1e-30, 1e-30}, squares = 0, n = (double)count;
    for (const struct row *row = rows; row < rows + count; row++)
        for (enum side side = 0; side < SIDES; side++)
            mean[side] += squared_error(row, side) / n;
    for (const struct row *row = rows; row < rows + count; row++) {
        double difference = squared_error(row, SIDE_NEW) / mean[SIDE_NEW] -
                            squared_error(row, SIDE_OLD) / mean[SIDE_OLD];
        squares += difference * difference;
    }
    double rise = log(mean[SIDE_NEW] / mean[SIDE_OLD]) / 2;
    double margin = bounds_normal_z(s->alarm_risk) * sqrt(squares / (n - 1) / n) / 2;
    bool is_worse = expm1(rise) > s->rmse && rise > margin;
    return finding_of(is_worse ? STANDING_WORSE : STANDING_GOOD,
                      "on %s labelled rows the new version's RMSE is %.5g and the old one's %.5g, "
                      "a change of %+.3g%% (%+.3g to %+.3g) where a rise of %.3g%% is tolerated%s",
                      number_with_commas(count).text, sqrt(mean[SIDE_NEW]), sqrt(mean[SIDE_OLD]),
                      100 * expm1(rise), 100 * expm1(rise - margin), 100 * expm1(rise + margin),
                      100 * s->rmse, caveat(expm1(rise) > s->rmse, is_worse));
}

/* Keeps the rows for which the new version has an answer of the right kind. */
static size_t keep_answered(struct row *rows, size_t count, bool needs_number)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct answer *answer = &rows[i].answers[SIDE_NEW];
        if (needs_number ? !isnan(answer->number) : answer->kind != ANSWER_NONE)
            rows[kept++] = rows[i];
    }
    return kept;
}

static struct finding compare(struct row *rows, size_t count, const struct standards *s)
{
    if (count < ACCURACY_LEAST_ROWS)
        return finding_of(STANDING_UNKNOWN,
                          "the old version gave a class or a value for only %zu labelled rows",
                          count);
    bool has_values = is_regression(rows, count);
    size_t kept = keep_answered(rows, count, has_values);
    if (kept < 2 || (double)(count - kept) > s->errors * (double)count)
        return finding_of(STANDING_WORSE,
                          "the new version gave no usable prediction for %zu of the %zu labelled "
                          "rows that the old one answered",
                          count - kept, count);
    return has_values ? compare_values(rows, kept, s) : compare_classes(rows, kept, s);
}

struct finding accuracy_judge(const json_t *labels, const json_t *old_predictions,
                              const json_t *new_predictions, const struct standards *standards)
{
    struct row *rows = NEW_ARRAY(struct row, json_array_size(labels) + 1);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(labels); i++) {
        rows[count] = (struct row){answer_of_prediction(json_array_get(labels, i)),
                                   {answer_of_prediction(json_array_get(old_predictions, i)),
                                    answer_of_prediction(json_array_get(new_predictions, i))}};
        count += rows[count].answers[SIDE_OLD].kind != ANSWER_NONE;
    }
    struct finding finding = compare(rows, count, standards);
    free(rows);
    return finding;
}
