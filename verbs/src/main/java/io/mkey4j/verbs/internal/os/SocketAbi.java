package io.mkey4j.verbs.internal.os;

import io.mkey4j.verbs.internal.ffi.InC;

/** Offsets and constants for passing descriptors over Unix sockets. */
@InC.Headers({"errno.h", "poll.h", "sys/socket.h", "sys/time.h", "sys/uio.h", "sys/un.h"})
public final class SocketAbi {
  @InC("EINTR")
  public static final int EINTR = 4;

  @InC("ECONNRESET")
  public static final int ECONNRESET = 104;

  @InC("ECONNREFUSED")
  public static final int ECONNREFUSED = 111;

  @InC("AF_UNIX")
  public static final int AF_UNIX = 1;

  @InC("SOCK_SEQPACKET | SOCK_CLOEXEC")
  public static final int PACKETS = 0x80005;

  @InC("SOCK_CLOEXEC")
  public static final int SOCK_CLOEXEC = 0x80000;

  @InC("SOL_SOCKET")
  public static final int SOL_SOCKET = 1;

  @InC("SO_PEERCRED")
  public static final int SO_PEERCRED = 17;

  @InC("SO_RCVTIMEO")
  public static final int SO_RCVTIMEO = 20;

  @InC("SO_SNDTIMEO")
  public static final int SO_SNDTIMEO = 21;

  @InC("SCM_RIGHTS")
  public static final int SCM_RIGHTS = 1;

  @InC("SHUT_RDWR")
  public static final int SHUT_RDWR = 2;

  @InC("MSG_CTRUNC")
  public static final int MSG_CTRUNC = 8;

  @InC("MSG_NOSIGNAL")
  public static final int MSG_NOSIGNAL = 0x4000;

  @InC("MSG_CMSG_CLOEXEC")
  public static final int MSG_CMSG_CLOEXEC = 0x40000000;

  @InC("offsetof(struct sockaddr_un, sun_path)")
  public static final int ADDRESS_PATH = 2;

  @InC("sizeof(struct timeval)")
  public static final int TIMEVAL_SIZE = 16;

  @InC("sizeof(struct ucred)")
  public static final int UCRED_SIZE = 12;

  @InC("offsetof(struct ucred, uid)")
  public static final int UCRED_UID = 4;

  @InC("sizeof(struct iovec)")
  public static final int IOVEC_SIZE = 16;

  @InC("offsetof(struct iovec, iov_len)")
  public static final int IOVEC_LEN = 8;

  @InC("sizeof(struct msghdr)")
  public static final int MESSAGE_SIZE = 56;

  @InC("offsetof(struct msghdr, msg_iov)")
  public static final int MESSAGE_IOV = 16;

  @InC("offsetof(struct msghdr, msg_iovlen)")
  public static final int MESSAGE_IOVLEN = 24;

  @InC("offsetof(struct msghdr, msg_control)")
  public static final int MESSAGE_CONTROL = 32;

  @InC("offsetof(struct msghdr, msg_controllen)")
  public static final int MESSAGE_CONTROLLEN = 40;

  @InC("offsetof(struct msghdr, msg_flags)")
  public static final int MESSAGE_FLAGS = 48;

  @InC("offsetof(struct cmsghdr, cmsg_level)")
  public static final int CONTROL_LEVEL = 8;

  @InC("offsetof(struct cmsghdr, cmsg_type)")
  public static final int CONTROL_TYPE = 12;

  @InC("CMSG_LEN(0)")
  public static final int CONTROL_DATA = 16;

  @InC("CMSG_LEN(sizeof(int))")
  public static final int CONTROL_LENGTH = 20;

  @InC("CMSG_SPACE(sizeof(int))")
  public static final int CONTROL_SPACE = 24;

  @InC("SOCK_NONBLOCK")
  public static final int SOCK_NONBLOCK = 0x800;

  @InC("sizeof(struct pollfd)")
  public static final int POLLFD_SIZE = 8;

  @InC("offsetof(struct pollfd, events)")
  public static final int POLLFD_EVENTS = 4;

  @InC("offsetof(struct pollfd, revents)")
  public static final int POLLFD_RESULT = 6;

  @InC("POLLIN")
  public static final int POLLIN = 1;

  private SocketAbi() {}
}
