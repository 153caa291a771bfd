/* The document in a checkpoint. The file around it is safetensors, whose checksums would keep a
 * fuzzer from ever getting this far. */
#include <assert.h>

#include "engine/train/course.h"
#include "engine/train/recipe.h"
#include "ledger/ledger.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whatever is accepted must be safe for the loop to use, and must be accepted again once saved. */
static void use(const struct course *course, const struct recipe *recipe)
{
    assert(course->step % (uint64_t)recipe->check_every <= course->step);
    assert((uint64_t)recipe->steps > 0);
    assert(recipe_learning_rate(recipe, course->step, 0.5) >= 0);

    struct err err;
    struct course course_again;
    struct recipe recipe_again;
    json_t *course_json = course_to_json(course), *recipe_json = recipe_to_json(recipe);
    bool accepted = course_from_json(&course_again, course_json, &err) &&
                    recipe_from_json(&recipe_again, recipe_json, &err);
    assert(accepted && course_again.step == course->step && recipe_again.steps == recipe->steps);
    json_decref(course_json);
    json_decref(recipe_json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *document = json_loadb((const char *)data, size, 0, NULL);
    struct err err;
    struct course course;
    struct recipe recipe;
    if (course_from_json(&course, json_object_get(document, "course"), &err) &&
        recipe_from_json(&recipe, json_object_get(document, "recipe"), &err))
        use(&course, &recipe);
    struct ledger ledger = ledger_from_json(json_object_get(document, "ledger"));
    json_decref(ledger_to_json(&ledger));
    json_decref(document);
    return 0;
}
