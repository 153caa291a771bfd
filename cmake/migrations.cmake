# Turns src/platform/db/migrations/VERSION-TOPIC.sql into the table that migrations.h declares.
function(embed_migrations target)
    file(GLOB files CONFIGURE_DEPENDS src/platform/db/migrations/*.sql)
    list(SORT files COMPARE NATURAL)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
    set(rows "")
    foreach(file ${files})
        string(REGEX REPLACE ".*/([0-9]+)-[^/]*$" "\\1" version ${file})
        file(READ ${file} sql)
        string(REGEX REPLACE "([\\\"?])" "\\\\\\1" sql "${sql}")
        string(REPLACE "\n" "\\n\"\n     \"" sql "${sql}")
        string(APPEND rows "    {${version},\n     \"${sql}\"},\n")
    endforeach()
    file(CONFIGURE OUTPUT migrations.c @ONLY CONTENT [[
#include "platform/db/migrations.h"

const struct migration migrations[] = {
@rows@};
const size_t migration_count = sizeof migrations / sizeof *migrations;
]])
    target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/migrations.c)
endfunction()
