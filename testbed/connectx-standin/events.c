// A context's asynchronous events, and completion channels. Each is a pair of sockets, of which the application reads a copy of one.
#include "standin.h"
#include <sys/socket.h>

enum { MAX_UNREAD = 1024, MAX_FD = 1 << 16 };
static _Atomic long queue_pair_events, completion_events;
static struct { struct context *_Atomic context; struct channel channel; } by_fd[MAX_FD];

int events_open(struct channel *channel, int *fd) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) return errno;
  if ((*fd = fcntl(ends[1], F_DUPFD_CLOEXEC, 0)) < 0) return close(ends[0]), close(ends[1]), EMFILE;
  *channel = (struct channel){ends[0], ends[1]};
  return 0;
}

void events_close(struct channel *channel) {
  if (channel->sending >= 0) close(channel->sending), close(channel->unread);
  *channel = (struct channel){-1, -1};
}

static bool put(const struct channel *channel, const void *event, size_t size) {
  return channel->sending >= 0 && send(channel->sending, event, size, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

// Linux, core/uverbs_main.c, ib_uverbs_async_handler. The element is libibverbs's own pointer to the object.
bool event_send(const struct context *context, enum event type, uint64_t element) {
  queue_pair_events += type != DEVICE_FATAL;
  struct ib_uverbs_async_event_desc event = {.element = element, .event_type = type};
  return put(&context->events, &event, sizeof event);
}

// As ib_uverbs_release_uevent and ib_uverbs_release_ucq, so that no event names an object that is gone. Both kinds start with it.
unsigned events_withdraw(const struct channel *channel, uint64_t element) {
  struct ib_uverbs_async_event_desc unread[MAX_UNREAD];
  unsigned count = 0, withdrawn = 0;
  ssize_t size = 0, got;
  while (count < MAX_UNREAD && (got = recv(channel->unread, &unread[count], sizeof *unread, MSG_DONTWAIT)) > 0) count++, size = got;
  for (unsigned i = 0; i < count; i++)
    if (unread[i].element == element) withdrawn++;
    else put(channel, &unread[i], size);
  return withdrawn;
}

int completions_open(struct context *context, uint32_t *fd) {
  struct channel channel;
  int error = events_open(&channel, (int *)fd);
  if (error) return error;
  if (*fd >= MAX_FD) return events_close(&channel), close(*fd), EMFILE;
  by_fd[*fd].channel = channel;
  by_fd[*fd].context = context;
  return 0;
}

bool is_completion_channel(int fd) { return fd >= 0 && fd < MAX_FD && by_fd[fd].context; }

struct channel *completions_of(const struct context *context, int fd) {
  return is_completion_channel(fd) && by_fd[fd].context == context ? &by_fd[fd].channel : NULL;
}

// ib_uverbs_comp_handler.
bool completion_event(const struct channel *channel, uint64_t element) {
  bool sent = put(channel, &(struct ib_uverbs_comp_event_desc){element}, sizeof element);
  completion_events += sent;
  return sent;
}

void completions_close(int fd) {
  if (!is_completion_channel(fd)) return;
  by_fd[fd].context = NULL;
  events_close(&by_fd[fd].channel);
}

// Whoever waits then sees an error (core/uverbs_std_types.c, ib_uverbs_free_event_queue).
void completions_release(const struct context *context) {
  for (int fd = 0; fd < MAX_FD; fd++)
    if (by_fd[fd].context == context) completions_close(fd);
}

EXPORT long standin_qp_events(void) { return queue_pair_events; }
EXPORT long standin_completion_events(void) { return completion_events; }
