#include "shim/static_program.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shim/gcs.h"

#define MOST_ROOM 262144 /* it comes from the stack */

static const char *gcs_in(const char *argument)
{
    const char *equals = strchr(argument, '='),
               *path = *argument == '/' || !equals ? argument : equals + 1;
    size_t size = strlen(GCS);
    return strncmp(path, GCS, size) == 0 && (!path[size] || path[size] == '/') ? path : NULL;
}

static int open_program(const char *program, bool searches)
{
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
    if (!searches || strchr(program, '/'))
        return open(program, flags);
    char path[PATH_MAX];
    for (const char *rest = getenv("PATH"); rest && *rest;) {
        size_t size = strcspn(rest, ":");
        if (size + 1 + strlen(program) < sizeof path) {
            stpcpy(stpcpy(mempcpy(path, rest, size), "/"), program);
            if (access(path, X_OK) == 0)
                return open(path, flags);
        }
        rest += size + (rest[size] == ':');
    }
    return -1;
}

static bool is_static(int fd)
{
    ElfW(Ehdr) file;
    ElfW(Phdr) segment;
    if (pread(fd, &file, sizeof file, 0) != sizeof file ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (size_t i = 0; i < file.e_phnum; i++)
        if (pread(fd, &segment, sizeof segment, (off_t)(file.e_phoff + i * sizeof segment)) !=
                sizeof segment ||
            segment.p_type == PT_INTERP)
            return false;
    return true;
}

size_t static_program_room(const char *program, bool searches, char *const *argv,
                           const char *folder)
{
    size_t count = 0, text_size = 0;
    for (; argv && argv[count]; count++)
        if (gcs_in(argv[count]))
            text_size += strlen(argv[count]) + strlen(folder);
    size_t room = (count + 1) * sizeof *argv + text_size;
    int fd = text_size && room <= MOST_ROOM ? open_program(program, searches) : -1;
    if (fd < 0)
        return 0;
    bool needs_them = is_static(fd);
    close(fd);
    return needs_them ? room : 0;
}

char *const *static_program_arguments(char *const *argv, const char *folder, void *room)
{
    size_t count = 0;
    while (argv[count])
        count++;
    char **changed = room, *text = (char *)(changed + count + 1);
    for (size_t i = 0; i < count; i++) {
        const char *path = gcs_in(argv[i]);
        changed[i] = path ? text : argv[i];
        if (path)
            text = stpcpy(stpcpy(mempcpy(text, argv[i], (size_t)(path - argv[i])), folder),
                          path + strlen(GCS)) +
                   1;
    }
    changed[count] = NULL;
    return changed;
}
