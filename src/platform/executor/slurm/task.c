#include "platform/executor/slurm/task.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/number.h"
#include "platform/executor/slurm/commands.h"

#define MODULE_SECONDS 300
#define VARIABLES_MAX_BYTES (16 * MIB)
#define MARK "trainyard-variables"

/* `module` is a function of the shell's. Names are only ever its arguments. */
static const char load_script[] =
    "show() { printf '\\0%s\\0' " MARK "; env -0; }; show\n"
    "module load \"$@\" >/dev/null 2>&1 && show && exit\n"
    "echo \"error: module load $*: $(module load \"$@\" 2>&1 | tr -s '\\n' ' ')\" >&2; exit 1";

static struct words items_of(struct arena *arena, const char *list)
{
    struct words items = {0};
    for (struct slice rest = slice_of(list); rest.size;)
        words_add(arena, &items, arena_copy(arena, slice_take_until(&rest, ',')).data);
    return items;
}

static bool read_index(const char *text, size_t *index)
{
    double value;
    bool ok = text && number_parse(slice_of(text), &value) && value >= 0 && value < INT32_MAX;
    *index = ok ? (size_t)value : 0;
    return ok;
}

bool task_find_post(const char *posts, const char *rank, size_t *post, struct err *err)
{
    struct arena arena = {0};
    struct words items = items_of(&arena, posts);
    size_t index;
    bool ok =
        read_index(rank, &index) && index < items.count && read_index(items.items[index], post);
    arena_fini(&arena);
    return ok || err_set(err, ERR_INVALID_ARGUMENT, "SLURM_PROCID names none of the posts");
}

/* The text is what the shell's profile printed, and then the variables before and after. */
static void take_changes(struct arena *arena, struct slice text, json_t *changes)
{
    struct words before = {0};
    for (int marks = 0; text.size;) {
        struct slice value = slice_take_until(&text, '\0');
        const char *whole = arena_copy(arena, value).data;
        if (strcmp(whole, MARK) == 0)
            marks++;
        else if (marks == 1)
            words_add(arena, &before, whole);
        else if (marks == 2 && !words_have(&before, whole) && *whole && *whole != '_') {
            const char *name = arena_copy(arena, slice_take_until(&value, '=')).data;
            json_object_set_new(changes, name, json_of_slice(value));
        }
    }
}

bool task_load_modules(struct arena *arena, const struct words *modules, json_t *changes,
                       struct err *err)
{
    if (!modules->count)
        return true;
    struct slurm_command shell = {"module load", .seconds = MODULE_SECONDS};
    WORDS_ADD(arena, &shell.argv, "/bin/bash", "--login", "-c", load_script, "bash");
    words_add_each(arena, &shell.argv, modules->items);
    words_add_each(arena, &shell.env, (const char *const *)environ);
    struct buf text = BUF_WITH_LIMIT(VARIABLES_MAX_BYTES);
    bool ok = command_run(&shell, &text, err);
    if (ok)
        take_changes(arena, buf_slice(&text), changes);
    buf_fini(&text);
    return ok;
}
