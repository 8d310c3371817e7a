package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.Request;
import io.mkey4j.ksm.internal.cache.RegionCache;
import io.mkey4j.ksm.internal.key.KeyContext;
import io.mkey4j.ksm.internal.lifecycle.Resource;
import io.mkey4j.ksm.internal.pin.FileMapper;
import io.mkey4j.ksm.internal.pin.OwnedMapping;
import io.mkey4j.ksm.internal.pin.Pages;
import io.mkey4j.ksm.internal.pin.RegistrationTask;
import io.mkey4j.ksm.internal.plan.RecordedPlan;
import io.mkey4j.ksm.internal.spi.RegistrationSpec;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.os.OpenFile;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import io.mkey4j.verbs.internal.util.Text;
import java.nio.file.Path;
import java.util.List;
import java.util.function.LongFunction;
import java.util.function.UnaryOperator;

/**
 * Makes owned memory. The result closes with {@code owner}, which is the domain or depends on it.
 */
final class MemoryFactory {

  private final KeyContext context;
  private final RegionCache cache;
  private final FileMapper mapper;

  MemoryFactory(KeyContext context, RegionCache cache, FileMapper mapper) {
    this.mapper = mapper;
    this.context = context;
    this.cache = cache;
  }

  OwnedMemory allocate(Resource owner, long length, Access access, String reason) {
    LongFunction<Request> request = address -> Request.of(address, length, access).reason(reason);
    return owner.whileOpen(() -> own(owner, OwnedMapping.allocate(length), request, Pages.NEW, 0));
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
          try (OpenFile open = new OpenFile(file)) {
            Ranges.checkPart(offset, length, open.version().size());
            return mapper.map(
                open,
                offset,
                length,
                (mapping, pages, whyCopied) -> {
                  OwnedMemory memory =
                      own(owner, mapping, request, pages, whyCopied == null ? LibcAbi.EFAULT : 0);
                  if (whyCopied != null) {
                    ((RecordedPlan) memory.plan()).note(whyCopied);
                  }
                  return memory;
                });
          }
        });
  }

  private OwnedMemory own(
      Resource owner,
      OwnedMapping mapping,
      LongFunction<Request> request,
      Pages pages,
      int expectedErrno) {
    try {
      RegistrationSpec spec =
          RegistrationSpec.of(request.apply(mapping.address())).withoutHugePageAdvice();
      return context.register(
          new RegistrationTask(context.domain(), spec, () -> false)
              .of(pages)
              .expecting(expectedErrno),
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
