package io.mkey4j.ksm.internal.key;

import io.mkey4j.ksm.Grant;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;

/** A lease or buffer of no bytes. It pins nothing, and has the key 0. */
public final class EmptyLease extends TrackedKey implements PooledBuffer {
  private final KeyContext context;
  private final Resource owner;
  private final Access grantable;

  /** It ends with {@code owner}, which does not track it. */
  public EmptyLease(KeyContext context, Resource owner, Access access, Access grantable) {
    super("empty", 0, 0, access, 0, 0);
    this.context = context;
    this.owner = owner;
    this.grantable = grantable;
  }

  /** A key that reaches nothing. */
  static TrackedGrant emptyGrant(KeyContext context, Access access) {
    return new TrackedGrant(
        "empty",
        0,
        0,
        access,
        0,
        0,
        new KeyResources(context.hca()),
        "no key at all, because there are no bytes");
  }

  @Override
  public long address() {
    return 0;
  }

  @Override
  public ByteBuffer view(long offset, int length) {
    checkUsable();
    Ranges.checkPartOrNone(offset, length, 0);
    return ByteBuffer.allocateDirect(0).order(ByteOrder.nativeOrder());
  }

  @Override
  public Grant grant(Access access) {
    checkUsable();
    DerivedKeys.checkRights(grantable, access);
    return whileOpen(
        () -> {
          TrackedGrant grant = emptyGrant(context, access);
          grant.closeWith(List.of(this));
          return grant;
        });
  }

  @Override
  public Grant grant(long offset, long length, Access access) {
    Ranges.checkPartOrNone(offset, length, 0);
    return grant(access);
  }

  @Override
  protected void checkUsable() {
    checkOpen();
    owner.checkOpen();
  }

  @Override
  protected String kind() {
    return "Lease";
  }

  @Override
  protected void release() {}
}
