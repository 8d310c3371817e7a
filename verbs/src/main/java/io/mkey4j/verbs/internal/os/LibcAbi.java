package io.mkey4j.verbs.internal.os;

import io.mkey4j.verbs.internal.ffi.InC;

/** Constants of libc. They are the same on x86-64 and aarch64. */
@InC.Headers({
  "errno.h",
  "fcntl.h",
  "time.h",
  "unistd.h",
  "sys/vfs.h",
  "linux/magic.h",
  "sys/mman.h",
  "sys/resource.h",
  "linux/capability.h"
})
public final class LibcAbi {
  @InC("EPERM")
  public static final int EPERM = 1;

  @InC("ENOENT")
  public static final int ENOENT = 2;

  @InC("EIO")
  public static final int EIO = 5;

  @InC("ENXIO")
  public static final int ENXIO = 6;

  @InC("EBADF")
  public static final int EBADF = 9;

  @InC("EAGAIN")
  public static final int EAGAIN = 11;

  @InC("ENOMEM")
  public static final int ENOMEM = 12;

  @InC("EACCES")
  public static final int EACCES = 13;

  @InC("EFAULT")
  public static final int EFAULT = 14;

  @InC("EBUSY")
  public static final int EBUSY = 16;

  @InC("EINVAL")
  public static final int EINVAL = 22;

  @InC("EMFILE")
  public static final int EMFILE = 24;

  @InC("ENOSPC")
  public static final int ENOSPC = 28;

  @InC("ENOSYS")
  public static final int ENOSYS = 38;

  @InC("EPROTONOSUPPORT")
  public static final int EPROTONOSUPPORT = 93;

  @InC("EOPNOTSUPP")
  public static final int EOPNOTSUPP = 95;

  @InC("ETIMEDOUT")
  public static final int ETIMEDOUT = 110;

  @InC("ENOLINK")
  public static final int ENOLINK = 67;

  @InC("EREMOTEIO")
  public static final int EREMOTEIO = 121;

  @InC("PROT_NONE")
  public static final int PROT_NONE = 0;

  @InC("PROT_READ")
  public static final int PROT_READ = 1;

  @InC("PROT_WRITE")
  public static final int PROT_WRITE = 2;

  @InC("MAP_SHARED")
  public static final int MAP_SHARED = 1;

  @InC("MAP_PRIVATE")
  public static final int MAP_PRIVATE = 2;

  @InC("MAP_FIXED")
  public static final int MAP_FIXED = 16;

  @InC("MAP_ANONYMOUS")
  public static final int MAP_ANONYMOUS = 32;

  @InC("MAP_HUGETLB")
  public static final int MAP_HUGETLB = 0x40000;

  @InC("MAP_HUGE_SHIFT")
  public static final int MAP_HUGE_SHIFT = 26;

  @InC("MAP_POPULATE")
  public static final int MAP_POPULATE = 32768;

  @InC("MAP_NORESERVE")
  public static final int MAP_NORESERVE = 0x4000;

  @InC("MADV_DONTNEED")
  public static final int MADV_DONTNEED = 4;

  @InC("MADV_HUGEPAGE")
  public static final int MADV_HUGEPAGE = 14;

  @InC("MADV_NOHUGEPAGE")
  public static final int MADV_NOHUGEPAGE = 15;

  @InC("MADV_POPULATE_READ")
  public static final int MADV_POPULATE_READ = 22;

  @InC("MADV_POPULATE_WRITE")
  public static final int MADV_POPULATE_WRITE = 23;

  @InC("O_RDONLY")
  public static final int O_RDONLY = 0;

  @InC("O_CLOEXEC")
  public static final int O_CLOEXEC = 0x80000;

  @InC("F_DUPFD_CLOEXEC")
  public static final int F_DUPFD_CLOEXEC = 1030;

  @InC("SEEK_SET")
  public static final int SEEK_SET = 0;

  @InC("SEEK_HOLE")
  public static final int SEEK_HOLE = 4;

  @InC("EXT4_SUPER_MAGIC")
  public static final long EXT4_SUPER_MAGIC = 61267L;

  @InC("XFS_SUPER_MAGIC")
  public static final long XFS_SUPER_MAGIC = 1481003842L;

  @InC("BTRFS_SUPER_MAGIC")
  public static final long BTRFS_SUPER_MAGIC = 2435016766L;

  @InC("TMPFS_MAGIC")
  public static final long TMPFS_MAGIC = 0x01021994;

  @InC("ENODEV")
  public static final int ENODEV = 19;

  @InC("SEEK_END")
  public static final int SEEK_END = 2;

  @InC("CLOCK_REALTIME_COARSE")
  public static final int CLOCK_REALTIME_COARSE = 5;

  @InC("HUGETLBFS_MAGIC")
  public static final long HUGETLBFS_MAGIC = 0x958458f6L;

  @InC("sizeof(struct statfs)")
  public static final int STATFS_SIZE = 120;

  @InC("offsetof(struct statfs, f_type)")
  public static final int STATFS_TYPE = 0;

  @InC("offsetof(struct statfs, f_bsize)")
  public static final int STATFS_BLOCK_SIZE = 8;

  @InC("RLIMIT_MEMLOCK")
  public static final int RLIMIT_MEMLOCK = 8;

  @InC("CAP_IPC_LOCK")
  public static final int CAP_IPC_LOCK = 14;

  @InC("SEEK_CUR")
  public static final int SEEK_CUR = 1;

  @InC("MADV_RANDOM")
  public static final int MADV_RANDOM = 1;

  private LibcAbi() {}
}
