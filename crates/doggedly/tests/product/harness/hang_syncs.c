// A disk that hangs, for LD_PRELOAD: every sync waits while the file that HANG_SYNCS_WHILE names exists.
// Build it with `cc -shared -fPIC -o hang_syncs.so hang_syncs.c`. The benchmark uses this file too.

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int wait_and_call(long call, int file) {
    const char *flag = getenv("HANG_SYNCS_WHILE");
    while (flag && access(flag, F_OK) == 0) {
        usleep(10000);
    }
    return syscall(call, file);
}

int fsync(int file) { return wait_and_call(SYS_fsync, file); }
int fdatasync(int file) { return wait_and_call(SYS_fdatasync, file); }
