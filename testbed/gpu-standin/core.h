// What the stand-in drivers share: device memory, IPC handles, copy queues and counters.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DEVICES = 2, PAGE = 4096, HANDLE_SIZE = 64 };
#define DEVICE_BYTES (16ULL << 30)  // what a device reports; allocations are not held to it
enum vendor { CUDA, HIP, ZE, VENDORS };
enum counter { ALLOCATIONS, MAPPINGS, OPENS, CLOSES, DMABUF_EXPORTS, EXPORTED_BYTES, FLAG_CHANGES, FLUSHES, ASYNC_COPIES, CALLS, CONTEXTS,
               VIOLATIONS, COUNTERS };
// All are 0 until a test sets them. See README.md.
enum option { NO_DMABUF, BAR1_BYTES, CONTEXT_BUSY, WRITE_ORDERING, NO_FLUSH, DMABUF_IPC, KEEPS_IMPORT_FD, NO_COMPRESSION, OPTIONS };

struct state {
  long count[COUNTERS];
  _Atomic long option[OPTIONS];
  bool initialised;
};
extern struct state core_state[VENDORS];
extern __thread int core_hip_device;

// Every entry point starts with one of these, which hold the one lock until it returns. VENDOR comes from the compiler.
int core_lock(void);
void core_unlock(int *unused);
#define STATE (core_state[VENDOR])
#define LOCK __attribute__((cleanup(core_unlock), unused)) int locked = core_lock()
#define ENTER LOCK; STATE.count[CALLS]++

// Counts and prints a misuse. VIOLATION yields the status to return.
void core_violation(enum vendor, const char *call, const char *what);
#define VIOLATION(status, what) (core_violation(VENDOR, __func__, what), status)

static inline bool is_device(int device) { return device >= 0 && device < DEVICES; }
static inline uint64_t whole_pages(uint64_t size) { return (size + PAGE - 1) / PAGE * PAGE; }
static inline int pci_bus(enum vendor vendor, int device) { return 0x3b + 0x10 * vendor + 0x60 * device; }
void core_uuid(enum vendor, int device, void *uuid);

// What an IPC handle holds.
struct handle {
  uint64_t magic, inode, base, size;
  int32_t pid, fd;
  uint64_t serial;
};

enum kind { PLAIN, MANAGED, VMM, POOLED, IMPORTED };
struct block {
  enum vendor vendor;
  enum kind kind;
  int device, fd;
  uint64_t base, size, inode;
  uint64_t lead;     // where `base` lies in the memfd
  uint64_t segment;  // equals `size` unless this is VMM memory
  uint64_t id;       // of the first segment; the others follow
  uint64_t remapped_base, remapped_id;  // the segment that was last mapped anew
  bool sync_memops, compressed;
  int driver_fd;  // ZE's cached export, or -1
  int opens;
  struct handle origin;
};

// These give NULL on failure.
struct block *core_allocate(enum vendor, enum kind, int device, uint64_t segment, int segments);
struct block *core_import(enum vendor, int device, int fd, uint64_t size);  // `fd` stays the caller's
struct block *core_open(enum vendor, int device, const struct handle *);
struct block *core_find(enum vendor, uint64_t address);  // the padding of the last page is outside
struct block *core_next(enum vendor, struct block *previous);

// Frees the allocation or closes the mapping at `base`. Anything else there is a violation.
bool core_release(enum vendor, const char *call, uint64_t base, bool imported);
void core_handle(const struct block *, void *out);
bool core_handle_is_live(enum vendor, const struct handle *);
int core_export(const struct block *);  // a new descriptor, or -1
int core_export_pages(const struct block *, uint64_t offset, uint64_t size);
int core_export_compressed(const struct block *);
bool core_remap(struct block *, uint64_t segment_base);
void core_check_driver_fd(struct block *);

// A context, stream, command list, event pool or event.
enum type { STREAM, CONTEXT, LIST, POOL, EVENT };
struct object {
  struct object *next;
  enum vendor vendor;
  enum type type;
  int device;
  bool asynchronous, signalled;
  struct object *queue;  // of an event: the list that will signal it
  struct copy *pending;
};
struct object *core_create(enum vendor, enum type, int device);
struct object *core_object(enum vendor, enum type, const void *handle);  // NULL unless it is live
bool core_destroy(enum vendor, const char *call, enum type, const void *handle);

enum direction { TO_DEVICE = 1, TO_HOST, ON_DEVICE, BY_ADDRESS };
// Copies now, or with a queue when that is drained. False if a pointer is on the wrong side or the range overruns.
bool core_copy(enum vendor, struct object *queue, enum direction, uint64_t to, uint64_t from, uint64_t length);
bool core_drain(struct object *queue);
bool core_drain_device(enum vendor, int device);

// The test hooks. See README.md.
long gpu_standin_count(const char *name);
int gpu_standin_set(const char *name, long value);
long gpu_standin_current(void);
void gpu_standin_make_current(int device);
