#include "cli/rollout_report.h"

#include "base/file.h"
#include "cli/facts.h"

static const char *version_of(const json_t *rollout, const char *side)
{
    return path_name(json_get_string(json_object_get(rollout, side), "model"));
}

static const char *state_of(const json_t *rollout)
{
    return json_get_string(rollout, json_object_get(rollout, "outcome") ? "outcome" : "phase");
}

struct rollout_progress rollout_report_progress(const json_t *rollout)
{
    struct rollout_progress out;
    const char *phase = json_get_string(rollout, "phase"), *new = version_of(rollout, "new");
    const json_t *steps = json_object_get(json_object_get(rollout, "plan"), "steps");
    if (strcmp(phase, "deploying") == 0)
        snprintf(out.text, sizeof out.text, "Deploying %s beside %s", new,
                 version_of(rollout, "old"));
    else if (strcmp(phase, "examining") == 0)
        snprintf(out.text, sizeof out.text, "Putting the labelled rows to both versions");
    else if (strcmp(phase, "shifting") == 0)
        snprintf(out.text, sizeof out.text, "Step %g of %zu: %s has %g%% of the traffic",
                 json_get_number(rollout, "step"), json_array_size(steps), new,
                 json_get_number(json_object_get(rollout, "new"), "percent"));
    else
        snprintf(out.text, sizeof out.text, "%s",
                 strcmp(phase, "draining") == 0 ? "Letting the last requests finish" : "Ended");
    return out;
}

static void print_findings(const json_t *findings)
{
    struct grid grid = GRID("lll");
    grid_add_all(&grid, (const char *[]){"CHECK", "STANDING", "FIGURES"});
    const char *check;
    json_t *finding;
    json_object_foreach((json_t *)findings, check, finding) {
        grid_add_all(&grid, (const char *[]){check, json_get_string(finding, "standing"),
                                             json_get_string(finding, "text")});
    }
    putchar('\n');
    grid_print(&grid, stdout);
}

/* Less the lines that the table of findings repeats. */
static void add_reason(struct grid *grid, const char *title, const json_t *rollout)
{
    const json_t *findings = json_object_get(rollout, "findings");
    for (struct slice rest = json_slice(json_object_get(rollout, "reason")); rest.size;) {
        struct slice line = slice_take_until(&rest, '\n'), figures = line;
        char check[16];
        struct slice word = slice_take_until(&figures, ':');
        snprintf(check, sizeof check, "%.*s", (int)word.size, word.data);
        if (json_object_get(findings, check))
            continue;
        grid_add(grid, "%s", title);
        grid_add(grid, "%.*s", (int)line.size, line.data);
        title = "";
    }
}

void rollout_report_one(const json_t *rollout)
{
    static const char *const sides[][2] = {{"old", "Old version"}, {"new", "New version"}};
    bool is_decided = json_object_get(rollout, "outcome");
    struct grid grid = GRID("ll");
    grid_add(&grid, "Rollout %g", json_get_number(rollout, "number"));
    grid_add(&grid, "%s", is_decided ? state_of(rollout) : rollout_report_progress(rollout).text);
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const json_t *side = json_object_get(rollout, sides[i][0]);
        grid_add(&grid, "%s", sides[i][1]);
        grid_add(&grid, "%s (deployed model %s), %g%% of the traffic",
                 version_of(rollout, sides[i][0]), json_get_string(side, "deployedModelId"),
                 json_get_number(side, "percent"));
    }
    add_reason(&grid, is_decided ? "Because" : "Waiting", rollout);
    grid_print(&grid, stdout);
    if (json_object_size(json_object_get(rollout, "findings")))
        print_findings(json_object_get(rollout, "findings"));
}

void rollout_report_list(const json_t *rollouts)
{
    struct grid grid = GRID("rlllll");
    grid_add_all(&grid, (const char *[]){"NUMBER", "STATE", "CREATED", "OLD", "NEW", "BY"});
    for (size_t i = 0; i < json_array_size(rollouts); i++) {
        const json_t *r = json_array_get(rollouts, i);
        grid_add(&grid, "%g", json_get_number(r, "number"));
        struct brief created = facts_local_time(r, "createTime");
        const char *cells[] = {state_of(r), created.text, version_of(r, "old"),
                               version_of(r, "new"), json_get_string(r, "creator")};
        for (size_t cell = 0; cell < COUNT_OF(cells); cell++)
            grid_add(&grid, "%s", cells[cell]);
    }
    grid_print(&grid, stdout);
}
