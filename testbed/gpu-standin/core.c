#include "core.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(struct handle) <= HANDLE_SIZE, "a handle fits");

// Each block has a wide slot of address space to itself, so that a larger one can take over its address.
enum { SLOTS = 2048, FREED_MODE = 0600 };
static const uint64_t SLOT_SIZE = 1ULL << 32, MAGIC = 0x6e69646e61747300;
static const char *const names[VENDORS] = {"cuda", "hip", "ze"};

// Allocations and mappings have an arena each, so that a mapping never takes a freed allocation's address.
static struct arena {
  uint64_t start;
  int used, freed_count, freed[SLOTS];
  struct block blocks[SLOTS];
} arenas[VENDORS][2];

struct state core_state[VENDORS];
__thread int core_hip_device;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct object *objects;
static uint64_t next_id = 1, next_serial;

int core_lock(void) { return pthread_mutex_lock(&lock); }
void core_unlock(int *unused) { pthread_mutex_unlock(&lock); }

void core_violation(enum vendor vendor, const char *call, const char *what) {
  core_state[vendor].count[VIOLATIONS]++;
  fprintf(stderr, "gpu-standin: %s violation in %s: %s\n", names[vendor], call, what);
}

void core_uuid(enum vendor vendor, int device, void *uuid) {
  for (int i = 0; i < 16; i++) ((uint8_t *)uuid)[i] = 0x80 + 0x20 * vendor + 0x10 * device + i;
}

static uint64_t lead(enum vendor vendor) { return vendor == HIP ? 3 * PAGE : 0; }

// Takes over `fd`, which may be -1.
static struct block *place(enum vendor vendor, enum kind kind, int device, int fd, uint64_t segment, int segments) {
  struct arena *arena = &arenas[vendor][kind == IMPORTED];
  if (!arena->start) {
    void *start = mmap(NULL, (SLOTS + 1) * SLOT_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start != MAP_FAILED) arena->start = ((uint64_t)start + SLOT_SIZE - 1) / SLOT_SIZE * SLOT_SIZE;
  }
  struct stat file;
  if (!arena->start || fstat(fd, &file) || (!arena->freed_count && arena->used == SLOTS)) {
    close(fd);
    return NULL;
  }
  int slot = arena->freed_count ? arena->freed[--arena->freed_count] : arena->used++;
  arena->blocks[slot] = (struct block){
      .vendor = vendor, .kind = kind, .device = device, .fd = fd, .base = arena->start + slot * SLOT_SIZE,
      .size = segment * segments, .inode = file.st_ino, .lead = lead(vendor), .segment = segment, .id = next_id,
      .driver_fd = -1, .opens = 1};
  next_id += segments;
  core_state[vendor].count[kind == IMPORTED ? MAPPINGS : ALLOCATIONS]++;
  core_state[vendor].count[OPENS] += kind == IMPORTED;
  return &arena->blocks[slot];
}

static int new_memory(enum vendor vendor, uint64_t size) {
  char name[32];
  snprintf(name, sizeof name, "gpu-standin-%s", names[vendor]);
  int fd = memfd_create(name, MFD_CLOEXEC);
  return ftruncate(fd, lead(vendor) + whole_pages(size)) ? (close(fd), -1) : fd;
}

struct block *core_allocate(enum vendor vendor, enum kind kind, int device, uint64_t segment, int segments) {
  if (!segment || segments < 1 || segment > SLOT_SIZE / segments) return NULL;
  return place(vendor, kind, device, new_memory(vendor, segment * segments), segment, segments);
}

// Whether a link under /proc names this vendor's device memory.
static bool is_device_memory(enum vendor vendor, const char *path) {
  char link[64] = "", wanted[64];
  snprintf(wanted, sizeof wanted, "/memfd:gpu-standin-%s", names[vendor]);
  return readlink(path, link, sizeof link - 1) > 0 && !strncmp(link, wanted, strlen(wanted));
}

struct block *core_import(enum vendor vendor, int device, int fd, uint64_t size) {
  char path[64];
  struct stat file;
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  if (!is_device_memory(vendor, path) || fstat(fd, &file) || !size || size > file.st_size - lead(vendor)) return NULL;
  return place(vendor, IMPORTED, device, fcntl(fd, F_DUPFD_CLOEXEC, 0), size, 1);
}

void core_handle(const struct block *block, void *out) {
  // Two HIP handles of one allocation can differ.
  struct handle handle = {MAGIC + block->vendor, block->inode, block->base, block->size, getpid(), block->fd,
                          block->vendor == HIP ? next_serial++ : block->id};
  memcpy(memset(out, 0, HANDLE_SIZE), &handle, sizeof handle);
}

// A descriptor of the memory that a handle names, or -1 if its exporter has freed it or is gone.
static int reach(enum vendor vendor, const struct handle *handle) {
  char path[64];
  struct stat file;
  snprintf(path, sizeof path, "/proc/%d/fd/%d", handle->pid, handle->fd);
  if (handle->magic != MAGIC + vendor || !is_device_memory(vendor, path)) return -1;
  int fd = open(path, O_RDWR | O_CLOEXEC);
  if (!fstat(fd, &file) && file.st_ino == handle->inode && (file.st_mode & 0777) != FREED_MODE) return fd;
  close(fd);
  return -1;
}

bool core_handle_is_live(enum vendor vendor, const struct handle *handle) { return !close(reach(vendor, handle)); }

struct block *core_open(enum vendor vendor, int device, const struct handle *handle) {
  struct block *block = place(vendor, IMPORTED, device, reach(vendor, handle), handle->size, 1);
  if (block) block->origin = *handle;
  return block;
}

struct block *core_find(enum vendor vendor, uint64_t address) {
  for (struct arena *arena = arenas[vendor]; arena < arenas[vendor] + 2; arena++) {
    uint64_t slot = (address - arena->start) / SLOT_SIZE;
    if (slot < (uint64_t)arena->used && address % SLOT_SIZE < arena->blocks[slot].size) return &arena->blocks[slot];
  }
  return NULL;
}

struct block *core_next(enum vendor vendor, struct block *previous) {
  for (int i = previous && previous->kind == IMPORTED; i < 2; i++, previous = NULL) {
    struct arena *arena = &arenas[vendor][i];
    for (struct block *block = previous ? previous + 1 : arena->blocks; block < arena->blocks + arena->used; block++)
      if (block->size) return block;
  }
  return NULL;
}

int core_export(const struct block *block) { return fcntl(block->fd, F_DUPFD_CLOEXEC, 0); }

// A memfd has no view that starts inside it, so the descriptor's position says which pages it stands for. Both models of a card read it.
int core_export_pages(const struct block *block, uint64_t offset, uint64_t size) {
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", block->fd);
  int fd = open(path, O_RDWR | O_CLOEXEC);
  return lseek(fd, 1ULL << 62 | offset / PAGE << 31 | size / PAGE, SEEK_SET) < 0 ? (close(fd), -1) : fd;
}

// Whatever the GPU holds, a card reads something else.
int core_export_compressed(const struct block *block) {
  int fd = new_memory(block->vendor, block->size);
  char *bytes = mmap(NULL, block->size, PROT_WRITE, MAP_SHARED, fd, 0);
  if (bytes == MAP_FAILED) return close(fd), -1;
  munmap(memset(bytes, 0xcc, block->size), block->size);
  return fd;
}

// Earlier dma-bufs keep the old memory. The other segments keep their bytes, and this one is zeroed.
bool core_remap(struct block *block, uint64_t segment_base) {
  int fd = new_memory(block->vendor, block->size);
  struct stat file;
  off_t from = 0;
  if (sendfile(fd, block->fd, &from, block->size) != (ssize_t)block->size || fstat(fd, &file) ||
      fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, segment_base - block->base, block->segment))
    return close(fd), false;
  close(block->fd);
  block->fd = fd;
  block->inode = file.st_ino;
  block->remapped_base = segment_base;
  block->remapped_id = next_id++;
  return true;
}

void core_check_driver_fd(struct block *block) {
  struct stat file;
  if (block->driver_fd < 0 || (!fstat(block->driver_fd, &file) && (block->compressed || file.st_ino == block->inode))) return;
  core_violation(block->vendor, "close", "the exported descriptor belongs to the driver");
  block->driver_fd = -1;
}

bool core_release(enum vendor vendor, const char *call, uint64_t base, bool imported) {
  struct block *block = core_find(vendor, base);
  if (!block || block->base != base || (block->kind == IMPORTED) != imported) {
    core_violation(vendor, call, imported ? "not the base of an open mapping" : "not the base of a live allocation");
    return false;
  }
  core_state[vendor].count[imported ? MAPPINGS : ALLOCATIONS]--;
  core_state[vendor].count[CLOSES] += imported;
  if (--block->opens) return true;
  core_check_driver_fd(block);
  close(block->driver_fd);
  // A dma-buf of this memory could land on the number that its handles name, so the file itself is marked.
  if (!imported) fchmod(block->fd, FREED_MODE);
  close(block->fd);
  block->size = 0;
  struct arena *arena = &arenas[vendor][imported];
  arena->freed[arena->freed_count++] = block - arena->blocks;
  return true;
}

struct copy {
  struct copy *next;
  uint64_t to, from, length;
};

static bool fits(const struct block *block, uint64_t address, uint64_t length) {
  return !block || length <= block->base + block->size - address;
}

// Goes through the kernel, so that a bad host pointer is an error rather than a crash.
static bool transfer(const struct block *block, uint64_t address, char *host, uint64_t length, bool write) {
  off_t offset = block->lead + address - block->base;
  for (ssize_t done; length; host += done, offset += done, length -= done)
    if ((done = write ? pwrite(block->fd, host, length, offset) : pread(block->fd, host, length, offset)) <= 0) return false;
  return true;
}

bool core_copy(enum vendor vendor, struct object *queue, enum direction direction, uint64_t to, uint64_t from,
               uint64_t length) {
  if (!length) return true;
  struct block *target = core_find(vendor, to), *source = core_find(vendor, from);
  enum direction actual = (target ? TO_DEVICE : 0) | (source ? TO_HOST : 0);
  if (!actual || (direction != BY_ADDRESS && direction != actual)) return false;
  if (!fits(target, to, length) || !fits(source, from, length)) return false;
  if (queue) {
    struct copy **last = &queue->pending;
    while (*last) last = &(*last)->next;
    if (!(*last = malloc(sizeof **last))) return false;
    **last = (struct copy){NULL, to, from, length};
    core_state[vendor].count[ASYNC_COPIES]++;
    return true;
  }
  if (!source) return transfer(target, to, (char *)from, length, true);
  if (!target) return transfer(source, from, (char *)to, length, false);
  char *bytes = malloc(length);
  bool copied = bytes && transfer(source, from, bytes, length, false) && transfer(target, to, bytes, length, true);
  free(bytes);
  return copied;
}

bool core_drain(struct object *queue) {
  bool copied = true;
  for (struct copy *copy; (copy = queue->pending); free(copy)) {
    queue->pending = copy->next;
    copied &= core_copy(queue->vendor, NULL, BY_ADDRESS, copy->to, copy->from, copy->length);
  }
  return copied;
}

bool core_drain_device(enum vendor vendor, int device) {
  bool copied = true;
  for (struct object *object = objects; object; object = object->next)
    if (object->vendor == vendor && object->device == device) copied &= core_drain(object);
  return copied;
}

struct object *core_create(enum vendor vendor, enum type type, int device) {
  struct object *object = malloc(sizeof *object);
  if (!object) abort();
  *object = (struct object){.next = objects, .vendor = vendor, .type = type, .device = device};
  core_state[vendor].count[CONTEXTS]++;
  return objects = object;
}

struct object *core_object(enum vendor vendor, enum type type, const void *handle) {
  for (struct object *object = objects; object; object = object->next)
    if (object == handle && object->vendor == vendor && object->type == type) return object;
  return NULL;
}

bool core_destroy(enum vendor vendor, const char *call, enum type type, const void *handle) {
  struct object *object = core_object(vendor, type, handle), **link = &objects;
  if (!object) {
    core_violation(vendor, call, "not a live handle");
    return false;
  }
  if (object->pending) core_violation(vendor, call, "a copy was never waited for");
  for (struct copy *copy; (copy = object->pending); free(copy)) object->pending = copy->next;
  while (*link != object) link = &(*link)->next;
  *link = object->next;
  free(object);
  core_state[vendor].count[CONTEXTS]--;
  return true;
}
