// Preloaded into a run, this fails its writes, syncs and renames under the current folder.
//
// FAIL_AT=N fails the N-th of those calls, and FAIL_AT=N+ all from then on. A write that fails has stored its first half.
// The file `failed` appears once a call has failed.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int is_due(void) {
    static atomic_long calls;
    char *rest;
    long first = strtol(getenv("FAIL_AT"), &rest, 10), call = ++calls;
    if (call != first && !(call > first && *rest == '+')) return 0;
    close(open("failed", O_CREAT | O_WRONLY, 0600));
    return 1;
}

static int is_ours(int file) {
    char link[32], path[PATH_MAX] = {0}, folder[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && getcwd(folder, sizeof folder) && strstr(path, folder) == path;
}

static int fail(int error) {
    errno = error;
    return -1;
}

ssize_t write(int file, const void *bytes, size_t count) {
    if (!is_ours(file) || !is_due()) return REAL(write)(file, bytes, count);
    return REAL(write)(file, bytes, count / 2) < 0 ? -1 : fail(ENOSPC);
}

int fsync(int file) { return is_ours(file) && is_due() ? fail(EIO) : REAL(fsync)(file); }

int fdatasync(int file) { return is_ours(file) && is_due() ? fail(EIO) : REAL(fdatasync)(file); }

int rename(const char *from, const char *to) { return is_due() ? fail(EIO) : REAL(rename)(from, to); }
