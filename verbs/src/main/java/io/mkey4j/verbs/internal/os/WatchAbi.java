package io.mkey4j.verbs.internal.os;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants for userfaultfd and its reader, which run on x86-64 alone. */
@InC.Headers(
    value = {
      "fcntl.h",
      "poll.h",
      "sched.h",
      "semaphore.h",
      "sys/ioctl.h",
      "sys/syscall.h",
      "ucontext.h",
      "linux/userfaultfd.h"
    },
    aarch64 = false)
final class WatchAbi {
  @InC("SYS_userfaultfd")
  static final int SYS_USERFAULTFD = 323;

  @InC("O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY")
  static final int OPEN_FLAGS = 0x80801;

  @InC("O_CLOEXEC | O_NONBLOCK")
  static final int PIPE_FLAGS = 0x80800;

  @InC("UFFD_API")
  static final int API_VERSION = 0xaa;

  @InC("UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_UNMAP")
  static final int FEATURES = 0x4c;

  @InC("UFFDIO_API")
  static final long API = 0xc018aa3fL;

  @InC("UFFDIO_REGISTER")
  static final long REGISTER = 0xc020aa00L;

  @InC("UFFDIO_UNREGISTER")
  static final long UNREGISTER = 0x8010aa01L;

  @InC("UFFDIO_WRITEPROTECT")
  static final long WRITEPROTECT = 0xc018aa06L;

  @InC("UFFDIO_REGISTER_MODE_WP")
  static final int MODE_WP = 2;

  @InC("offsetof(struct uffdio_register, mode)")
  static final int REGISTER_MODE = 16;

  @InC("sizeof(struct uffd_msg)")
  static final int MESSAGE_SIZE = 32;

  @InC("offsetof(struct uffd_msg, event)")
  static final int MESSAGE_EVENT = 0;

  @InC("UFFD_EVENT_REMAP")
  static final int EVENT_REMAP = 0x14;

  @InC("offsetof(struct uffd_msg, arg.remap.from)")
  static final int REMAP_FROM = 8;

  @InC("offsetof(struct uffd_msg, arg.remap.to)")
  static final int REMAP_TO = 16;

  @InC("offsetof(struct uffd_msg, arg.remap.len)")
  static final int REMAP_LENGTH = 24;

  @InC("offsetof(struct uffd_msg, arg.remove.start)")
  static final int REMOVE_START = 8;

  @InC("offsetof(struct uffd_msg, arg.remove.end)")
  static final int REMOVE_END = 16;

  @InC("POLLIN")
  static final int POLLIN = 1;

  @InC("offsetof(struct pollfd, events)")
  static final int POLL_EVENTS = 4;

  @InC("sizeof(struct pollfd)")
  static final int POLL_SIZE = 8;

  @InC("sizeof(sem_t)")
  static final int SEMAPHORE_SIZE = 32;

  @InC("sizeof(cpu_set_t)")
  static final int CPU_SET_SIZE = 128;

  @InC("offsetof(ucontext_t, uc_link)")
  static final int CONTEXT_LINK = 8;

  @InC("offsetof(ucontext_t, uc_stack.ss_sp)")
  static final int CONTEXT_STACK = 16;

  @InC("offsetof(ucontext_t, uc_stack.ss_size)")
  static final int CONTEXT_STACK_SIZE = 32;

  @InC("offsetof(ucontext_t, uc_sigmask)")
  static final int CONTEXT_SIGNAL_MASK = 296;

  @InC("(sizeof(ucontext_t) + 4095) / 4096")
  static final int CONTEXT_PAGES = 1;

  private WatchAbi() {}
}
