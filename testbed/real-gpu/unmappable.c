// Preloaded beside the ConnectX stand-in, which reaches a dma-buf by mapping it. A real GPU's may refuse that.
// The stand-in then gets zeros, and the mapping holds the descriptor as a card's driver would. No byte of the GPU's moves.
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

// Another file system can stand in, where there is no dma-buf to try this on.
#ifndef MAGIC
#define MAGIC DMA_BUF_MAGIC
#endif

static struct held { struct held *next; void *mapping; int fd; } *newest;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset) {
  void *mapping = (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
  struct statfs system;
  if (mapping != MAP_FAILED || fd < 0 || fstatfs(fd, &system) || system.f_type != MAGIC) return mapping;
  struct held *held = malloc(sizeof *held);
  if (!held || (held->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0) return free(held), MAP_FAILED;
  mapping = held->mapping = mmap(NULL, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return close(held->fd), free(held), MAP_FAILED;
  pthread_mutex_lock(&lock);
  held->next = newest;
  newest = held;
  pthread_mutex_unlock(&lock);
  return mapping;
}

int munmap(void *address, size_t length) {
  struct held *found, *before = NULL;
  pthread_mutex_lock(&lock);
  for (found = newest; found && found->mapping != address; found = found->next) before = found;
  if (found && before) before->next = found->next;
  else if (found) newest = found->next;
  pthread_mutex_unlock(&lock);
  if (found) close(found->fd), free(found);
  return syscall(SYS_munmap, address, length);
}
