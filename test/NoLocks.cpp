// Preloaded, it stands for a file system with no POSIX locks.

#include <cerrno>
#include <sys/syscall.h>
#include <unistd.h>

// <fcntl.h> would declare the functions that this replaces.
#include <linux/fcntl.h>

extern "C" int fcntl64(int file, int command, void *argument) {
  if (command != F_SETLK && command != F_SETLKW && command != F_GETLK)
    return static_cast<int>(syscall(SYS_fcntl, file, command, argument));
  errno = ENOSYS;
  return -1;
}

extern "C" int fcntl(int file, int command, void *argument) {
  return fcntl64(file, command, argument);
}
