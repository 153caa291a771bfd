#include "base/entropy.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

void entropy_fill(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(getrandom((char *)bytes + done, size - done, 0));
        if (got < 0) { /* going on would hand out secrets that are not secret */
            perror("getrandom");
            abort();
        }
        done += (size_t)got;
    }
}

struct entropy_text entropy_text(void)
{
    struct entropy_text out = {""};
    entropy_fill(out.text, sizeof out.text - 1);
    for (size_t i = 0; i < sizeof out.text - 1; i++)
        out.text[i] = "0123456789abcdef"[out.text[i] & 15];
    return out;
}
