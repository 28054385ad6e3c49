/* Preloaded into a contender, it counts the flushes of that process. */
#include <sys/syscall.h>
#include <unistd.h>

static int count;

int flushes(void) { return count; }

static int counted(long call, int descriptor) {
    __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
    return syscall(call, descriptor);
}

int fsync(int descriptor) { return counted(SYS_fsync, descriptor); }
int fdatasync(int descriptor) { return counted(SYS_fdatasync, descriptor); }
