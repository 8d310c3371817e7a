package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.ksm.internal.pin.RegistrationTask;
import io.mkey4j.ksm.internal.plan.RecordedPlan;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Text;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.LongFunction;
import java.util.function.UnaryOperator;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Makes owned memory. The result closes with {@code owner}, which is the domain or depends on it.
 */
final class MemoryFactory {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);
  private static final String COPIED =
      "the kernel would not pin a shared mapping of the file, so its pages were copied";

  private final KeyContext context;
  private final RegionCache cache;
  private final AtomicBoolean kernelRefusesShared = new AtomicBoolean();

  MemoryFactory(KeyContext context, RegionCache cache) {
    this.context = context;
    this.cache = cache;
  }

  OwnedMemory allocate(Resource owner, long length, Access access, String reason) {
    LongFunction<Request> request = address -> Request.of(address, length, access).reason(reason);
    return owner.whileOpen(() -> own(owner, OwnedMapping.allocate(length), request, 0));
  }

  OwnedMemory map(
      Resource owner,
      Path file,
      long offset,
      long length,
      Access access,
      UnaryOperator<Request> options) {
    if (access.includes(Access.LOCAL_WRITE)) {
      throw new IllegalArgumentException(
          "%s is mapped read-only, but %s writes".formatted(Text.oneLine(file), access));
    }
    LongFunction<Request> request =
        address -> {
          Request changed =
              options.apply(
                  Request.of(address, length, access).reason("map:" + file.getFileName()));
          if (changed.address() != address
              || changed.length() != length
              || !changed.access().equals(access)) {
            throw new IllegalArgumentException(
                "the options of map must return the request that they were given, with options"
                    + " set");
          }
          return changed;
        };
    return owner.whileOpen(
        () -> {
          if (!kernelRefusesShared.get()) {
            try {
              return own(
                  owner,
                  OwnedMapping.map(file, offset, length, LibcAbi.MAP_SHARED),
                  request,
                  LibcAbi.EFAULT);
            } catch (RdmaException e) {
              if (e.errno() != LibcAbi.EFAULT) {
                throw e;
              }
            }
          }
          // Before Linux 6.2, pinning forces a write fault even for reading, so it needs a private
          // map.
          OwnedMemory copy =
              own(owner, OwnedMapping.map(file, offset, length, LibcAbi.MAP_PRIVATE), request, 0);
          ((RecordedPlan) copy.plan()).note(COPIED);
          if (kernelRefusesShared.compareAndSet(false, true)) {
            LOG.warn(
                "{}: {}, as before Linux 6.2. So will those of every file that {} maps",
                Text.oneLine(file),
                COPIED,
                context.domain());
          }
          return copy;
        });
  }

  private OwnedMemory own(
      Resource owner, OwnedMapping mapping, LongFunction<Request> request, int expectedErrno) {
    try {
      RegistrationSpec spec =
          RegistrationSpec.of(request.apply(mapping.address())).withoutHugePageAdvice();
      return context.register(
          new RegistrationTask(context.domain(), spec, () -> false).expecting(expectedErrno),
          List.of(owner),
          outcome -> new MemoryHandle.Memory(context, spec, outcome, mapping),
          memory -> {
            // A lease names its bytes by their address, and takes them to be pinned in strict
            // order.
            if (spec.iova() == spec.address() && !spec.onDemand() && !spec.relaxed()) {
              memory.lendTo(cache);
            }
            return new MemoryHandle(memory);
          });
    } catch (Throwable e) {
      Teardown.undo(e, mapping::release);
      throw e;
    }
  }
}
