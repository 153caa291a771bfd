#include "cli/jobs_dry_run.h"

#include "cli/command.h"
#include "cli/facts.h"

static void print_forecast(const json_t *forecast)
{
    const json_t *notes = json_object_get(forecast, "notes");
    bool would_start = strcmp(json_get_string(forecast, "verdict"), "START") == 0;
    struct grid grid = GRID("ll");
    facts_add(&grid, "Verdict", would_start ? "It would start now." : "It would wait.");
    facts_add(&grid, "Reason", json_get_string(forecast, "reason"));
    facts_add(&grid, "Gets", json_get_string(forecast, "gets"));
    for (size_t i = 0; i < json_array_size(notes); i++)
        facts_add(&grid, "Note", json_string_value(json_array_get(notes, i)));
    grid_print(&grid, stdout);
}

bool jobs_dry_run(struct remote *r, const char *parent, json_t *job, bool as_json, struct err *err)
{
    json_t *forecast =
        remote_ask(r, "POST", job, err, "/trainyard/v1/%s/customJobs:dryRun", parent);
    if (!forecast)
        return false;
    bool ok = strcmp(json_get_string(forecast, "verdict"), "REFUSE") != 0 ||
              err_set(err, ERR_FAILED_PRECONDITION, "the job would be refused: %s",
                      json_get_string(forecast, "reason"));
    if (as_json)
        command_print_json(json_incref(forecast));
    else if (ok)
        print_forecast(forecast);
    json_decref(forecast);
    return ok;
}
