// A context's asynchronous events. The channel is a pair of sockets, of which the application reads a copy of one.
#include "standin.h"
#include <sys/socket.h>

enum { MAX_UNREAD = 1024 };
static _Atomic long queue_pair_events;

int events_open(struct context *context, int *fd) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) return errno;
  if ((*fd = fcntl(ends[1], F_DUPFD_CLOEXEC, 0)) < 0) return close(ends[0]), close(ends[1]), EMFILE;
  context->events = ends[0];
  context->unread = ends[1];
  return 0;
}

void events_close(struct context *context) {
  if (context->events >= 0) close(context->events), close(context->unread);
}

static bool put(const struct context *context, struct ib_uverbs_async_event_desc event) {
  return context->events >= 0 && send(context->events, &event, sizeof event, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

// Linux, core/uverbs_main.c, ib_uverbs_async_handler. The element is libibverbs's own pointer to the object.
bool event_send(const struct context *context, enum event type, uint64_t element) {
  queue_pair_events += type != DEVICE_FATAL;
  return put(context, (struct ib_uverbs_async_event_desc){.element = element, .event_type = type});
}

// As ib_uverbs_release_uevent, so that no event names an object that is gone.
unsigned events_withdraw(const struct context *context, uint64_t element) {
  struct ib_uverbs_async_event_desc unread[MAX_UNREAD];
  unsigned count = 0, withdrawn = 0;
  while (count < MAX_UNREAD && recv(context->unread, &unread[count], sizeof *unread, MSG_DONTWAIT) > 0) count++;
  for (unsigned i = 0; i < count; i++)
    if (unread[i].element == element) withdrawn++;
    else put(context, unread[i]);
  return withdrawn;
}

EXPORT long standin_qp_events(void) { return queue_pair_events; }
