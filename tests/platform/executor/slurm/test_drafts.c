/* From the configuration and a gang's order to srun's arguments. */
#include "base/file.h"
#include "platform/executor/slurm/draft.h"
#include "platform/executor/variables.h"
#include "support/backquoted.h"

#define L4 "NVIDIA_L4"
#define NODES                                                                                      \
    "a1|main*|8|64000|4:00:00|n/a|(null)\na2|main*|8|64000|4:00:00|n/a|(null)\n"                   \
    "g1|gpu|8|64000|infinite|n/a|gpu:l4:2\n"

static const struct post plain = {1.5, 4 * GIB, "n1-standard-2"},
                         with_gpu = {4, 8 * GIB, "g2-standard-4", L4, 1};

/* The srun's wishes and arguments, or the reason why there is none. */
static const char *draft(const char *section_text, struct cluster_order order)
{
    static struct path text;
    json_t *section = backquoted(section_text), *record = json_object();
    json_object_set_new(section, "allow_root", json_true());
    struct err err;
    struct cluster *c = slurm_cluster.open(
        &(struct cluster_setup){section, "/nonexistent", "site", "/bin/trainyard"}, &err);
    order.id = "7-1";
    if (c)
        sinfo_parse(&((struct slurm *)c)->inventory, SLICE(NODES));
    if (c && draft_gang((struct slurm *)c, &order, record, &err)) {
        const json_t *srun = json_array_get(json_object_get(record, "sruns"), 0);
        struct arena arena = {0};
        struct words words = {0};
        words_add_strings(&arena, &words, json_object_get(srun, "wishes"));
        words_add_strings(&arena, &words, json_object_get(srun, "arguments"));
        text = path_format("%s", words_join(&arena, &words, " "));
        arena_fini(&arena);
    } else {
        text = path_format("%s", err.message);
    }
    if (c)
        c->free(c);
    json_decref(record);
    json_decref(section);
    return text.text;
}

static void assert_has(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_with("%s lacks %s", text, part);
}

static void the_first_rule_that_matches_lies_over_the_sections_own(void **state)
{
    const char *section =
        "{`qos`: `normal`, `account`: `lab`, `machines`: ["
        "{`spot`: true, `qos`: `scavenge`},"
        "{`machine_type`: `n1-*`, `account`: `cpu`, `options`: [`--exclusive`]}],"
        "`users`: {`ada`: {`account`: `ada`}}, `projects`: {`p`: {`account`: `p`}}}";
    struct cluster_order order = {.posts = &plain, .post_count = 1, .user = "--uid=0 $(x)"};
    assert_has(draft(section, order),
               "--qos=normal --exclusive --account=cpu --cpus-per-task=2 --mem-per-cpu=2048M");
    require(!strstr(draft(section, order), "uid"));
    order.is_spot = true;
    assert_has(draft(section, order), "--qos=scavenge --account=lab");
    order.project_id = "p";
    assert_has(draft(section, order), "--account=p ");
    order.user = "ada";
    assert_has(draft(section, order), "--account=ada ");
}

static void the_time_asked_for_is_the_least_that_serves(void **state)
{
    struct cluster_order order = {.posts = &plain, .post_count = 1, .grace_seconds = 30};
    require(!strstr(draft("{}", order), "--time"));
    assert_has(draft("{`time_limit_minutes`: 999}", order), "--time=240 --signal=TERM@30");
    order.seconds = 3600;
    assert_has(draft("{}", order), "--time=72 ");
    require(!strstr(draft("{`time_limit_minutes`: 2}", order), "--signal"));
}

static void unlike_posts_are_parts_with_the_scarcest_first(void **state)
{
    struct cluster_order order = {.posts = (struct post[]){plain, with_gpu, plain},
                                  .post_count = 3};
    assert_has(draft("{}", order), "no entry of executor.slurm.machines is for " L4);
#define GPUS "`machines`: [{`accelerator`: `" L4 "`, `gpu`: `l4`, `partition`: `gpu`}]"
    const char *text = draft("{" GPUS "}", order);
    assert_has(text, "--gpus-per-task=l4:1 --job-name=ty-site-7-1 --ntasks=1");
    assert_has(text, "--posts=1,0,2 --has-gpus : --cpus-per-task=2");
    text = draft("{`heterogeneous`: false, " GPUS "}", order);
    assert_has(text, "--gpus-per-task=l4:1 --job-name=ty-site-7-1 --ntasks=3");
    require(!strstr(text, " : "));
}

static void only_slurms_own_node_names_are_wished_for_or_avoided(void **state)
{
    json_t *hosts = backquoted("[`a1,--pty`, `a2.example.org`, `g1`]");
    struct post wide = {8};
    struct cluster_order order = {
        .posts = (struct post[]){wide, wide}, .post_count = 1, .preferred_nodes = hosts};
    assert_has(draft("{}", order), "--immediate --nodelist=a2 --cpus");
    order.preferred_nodes = NULL;
    order.avoided_nodes = hosts;
    assert_has(draft("{}", order), "--exclude=a2 ");
    order.post_count = 2;
    require(!strstr(draft("{}", order), "--exclude"));
    json_decref(hosts);
}

static void a_mistake_in_the_section_is_named(void **state)
{
    static const char *const cases[][2] = {
        {"{`partiton`: `a`}", "did you mean \"partition\""},
        {"{`options`: [`--qos high`]}", "options: write \"--qos high\" as one long option"},
        {"{`machines`: [{`options`: [`--time=5`]}]}",
         "machines[0]: options: --time is Trainyard's"},
        {"{`machines`: [{`gpu`: `a100`}]}", "\"gpu\" needs the \"accelerator\""},
        {"{`mounts`: [`data`]}", "\"data\" is not an absolute path"},
        {"{`users`: {`ada`: `physics`}}", "users: \"ada\": it must be like"},
        {"{`projects`: {`p`: {`unix_user`: `a`}}}", "unix_user"},
        {"{`poll_seconds`: 0}", "from 1 to 300"},
        {"{`unlisted_users`: `refuse`}", "\"bo\" is not among executor.slurm.users"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_has(draft(cases[i][0],
                         (struct cluster_order){.posts = &plain, .post_count = 1, .user = "bo"}),
                   cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_rule_that_matches_lies_over_the_sections_own),
        cmocka_unit_test(the_time_asked_for_is_the_least_that_serves),
        cmocka_unit_test(unlike_posts_are_parts_with_the_scarcest_first),
        cmocka_unit_test(only_slurms_own_node_names_are_wished_for_or_avoided),
        cmocka_unit_test(a_mistake_in_the_section_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
