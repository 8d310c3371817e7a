package io.mkey4j.sim.internal;

import static io.mkey4j.sim.internal.command.CapabilityPages.*;
import static io.mkey4j.sim.internal.command.Refusal.*;

import io.mkey4j.sim.internal.command.CapabilityPages;
import io.mkey4j.sim.internal.command.MkeyCommand;
import io.mkey4j.sim.internal.command.MkeyReply;
import io.mkey4j.sim.internal.command.Refusal;
import io.mkey4j.sim.internal.command.Right;
import io.mkey4j.sim.internal.command.Specification;
import io.mkey4j.sim.internal.host.Faults;
import io.mkey4j.verbs.internal.ibv.VerbsAbi;
import io.mkey4j.verbs.internal.util.Ranges;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * The rules for creating, querying, exporting and importing keys. Callers hold the key table's
 * monitor.
 */
public final class SimFirmware {
  private static final int MKEY_OBJECT = 0xff01;
  private static final int EXPORT_SIZE = 64;
  private static final int IMPORT_SIZE = 80;

  private final Specification device;
  private final KeyTable keys;
  private final Faults faults = new Faults();
  final Faults requestFaults = new Faults();

  SimFirmware(Specification device, KeyTable keys) {
    this.device = device;
    this.keys = keys;
  }

  public void failCreation(int nthFromNow) {
    faults.schedule(nthFromNow, NO_RESOURCES);
  }

  public void failRequest(int nthFromNow) {
    requestFaults.schedule(nthFromNow, 1);
  }

  Key createKey(SimPd pd, ByteBuffer in, ByteBuffer out) {
    failIfDue();
    MkeyCommand command = new MkeyCommand(in);
    require(command.pdn == pd.pdn, BAD_RESOURCE, "the pdn is not live in this context");
    // UCX sets the bit in every key on such firmware (ib_mlx5dv_md.c). That a key without it is
    // refused is inferred.
    require(
        command.relaxedWrites || !device.relaxedOnly(),
        BAD_PARAMETER,
        "this firmware has only relaxed ordering");
    if (command.free) {
      UmrKey key = new UmrKey(pd);
      add(key, 0, command.tag, out);
      return key;
    }
    checkHeader(command);
    checkChosenIndex(command.chosenIndex);
    ListKey key =
        new ListKey(pd, command.access, command.start, command.length, entries(pd, command));
    add(key, command.chosenIndex, command.tag, out);
    for (Right right : Right.values()) {
      if (right.in(key.access)
          && key.entries.stream().anyMatch(e -> !right.below().in(e.child().access))) {
        keys.warn(key, "has the right " + right + ", but a child lacks " + right.below());
      }
    }
    // UCX sends such lengths, so firmware probably takes them.
    if (Right.REMOTE_ATOMIC.in(key.access) && key.length % ATOMIC_ALIGNMENT != 0) {
      keys.warn(key, "is atomic, and its length 0x%x is no multiple of 32".formatted(key.length));
    }
    return key;
  }

  // That the answer shows what a work request has set is inferred.
  static void queryKey(Key key, ByteBuffer out) {
    Key shown = key instanceof UmrKey pooled ? pooled.bound : key;
    if (shown == null) {
      MkeyReply.free(out);
    } else {
      MkeyReply.live(out, shown.access, shown.start, shown.length);
    }
  }

  void exportKey(SimPd pd, ByteBuffer in) {
    require(in.capacity() == EXPORT_SIZE, BAD_INPUT_LENGTH, "an export is 64 bytes long");
    require(
        device.exportedKeys() && in.getChar(18) == MKEY_OBJECT,
        BAD_PARAMETER,
        "this kind of object cannot be exported");
    if (!(keys.at(in.getInt(20)) instanceof ListKey key) || key.pd != pd) {
      throw new Refusal(BAD_RESOURCE, "only a live KSM or KLM key of this context can be exported");
    }
    key.secret = secret(in);
  }

  Key importKey(SimPd pd, ByteBuffer in, ByteBuffer out) {
    failIfDue();
    require(
        device.exportedKeys() && in.getChar(6) == MKEY_OBJECT && (in.get(12) & 0x80) != 0,
        BAD_OPCODE,
        "this kind of object cannot be created");
    require(in.capacity() == IMPORT_SIZE, BAD_INPUT_LENGTH, "an import is 80 bytes long");
    require(
        out.capacity() >= IMPORT_SIZE, BAD_OUTPUT_LENGTH, "an import's output is 80 bytes long");
    if (in.getChar(16) != VHCA_ID
        || !(keys.at(in.getInt(20)) instanceof ListKey target)
        || !Arrays.equals(target.secret, secret(in))) {
      throw new Refusal(BAD_RESOURCE, "no export has this vhca_id, index and access key");
    }
    require(in.getInt(64) == pd.pdn, BAD_RESOURCE, "the pdn is not live in this context");
    Alias alias = new Alias(pd, target);
    add(alias, 0, 0, out);
    return alias;
  }

  private void failIfDue() {
    int status = faults.next();
    require(status == 0, status, "failKeyCreation asked for this failure");
  }

  private void add(Key key, int chosenIndex, int tag, ByteBuffer out) {
    require(keys.add(key, chosenIndex, tag), LIMIT, "the device is out of keys");
    out.putInt(8, key.index());
  }

  private void checkHeader(MkeyCommand command) {
    if (command.ksm) {
      require(device.ksm(), BAD_PARAMETER, "this device has no KSM");
      require(command.logEntity >= MIN_LOG_ENTITY, BAD_PARAMETER, "the entity size is below 4096");
    }
    require(command.count >= 1, BAD_PARAMETER, "the list is empty");
    require(command.count <= device.maxListEntries(), BAD_PARAMETER, "the list is too long");
    require(command.length != 0, BAD_PARAMETER, "the window is empty");
    require(!Ranges.wraps(command.start, command.length), BAD_PARAMETER, "the window wraps");
    require(
        device.atomicKsm() || !Right.REMOTE_ATOMIC.in(command.access),
        BAD_PARAMETER,
        "this device has no indirect atomic keys");
  }

  private void checkChosenIndex(int index) {
    if (index != 0) {
      require(
          device.symmetricKeys()
              && (index - CapabilityPages.CHOSEN_BASE) >>> CapabilityPages.LOG_CHOSEN == 0,
          BAD_INDEX,
          "the chosen index is not in the reserved range");
      require(keys.at(index) == null, BUSY, "the chosen index is taken");
    }
  }

  // An entry's range is not compared with its child's: keys that work on hardware overhang it.
  private List<ListKey.Entry> entries(SimPd pd, MkeyCommand command) {
    long entity = 1L << command.logEntity;
    List<ListKey.Entry> entries = new ArrayList<>(command.count);
    long capacity = 0;
    for (int i = 0; i < command.count; i++) {
      long size = command.byteCount(i);
      require(size > 0 && size <= 1L << 31, BAD_PARAMETER, "a byte_count is not from 1 to 2^31");
      // A card ignores it in a KSM key, but the kernel's page-fault handler does not.
      require(!command.ksm || size == entity, BAD_PARAMETER, "a byte_count is not the entity size");
      Key child = child(pd, command, i);
      entries.add(new ListKey.Entry(capacity, size, command.lkey(i), command.address(i), child));
      capacity += size;
    }
    long lead = command.ksm ? command.start & (entity - 1) : 0;
    require(
        Long.compareUnsigned(command.length, capacity - lead) <= 0,
        BAD_PARAMETER,
        "the window overruns its list");
    return entries;
  }

  private Key child(SimPd pd, MkeyCommand command, int entry) {
    Key child = keys.find(command.lkey(entry));
    if (child == null) {
      throw new Refusal(BAD_RESOURCE, "an entry names no live key");
    }
    require(child.pd == pd, BAD_RESOURCE, "an entry names a key of another PD");
    require(child.depth() < MAX_INDIRECTION, LIMIT, "keys are nested too deep");
    if (Right.REMOTE_ATOMIC.in(command.access)) {
      require(
          command.address(entry) % ATOMIC_ALIGNMENT == 0,
          BAD_PARAMETER,
          "an entry address of an atomic key is no multiple of 32");
      require(
          Right.REMOTE_ATOMIC.in(child.access),
          BAD_PARAMETER,
          "a child of an atomic key lacks the atomic right");
      require(
          device.relaxedOnly() || (child.access & VerbsAbi.ACCESS_RELAXED_ORDERING) == 0,
          BAD_PARAMETER,
          "a child of an atomic key has relaxed ordering");
    }
    return child;
  }

  private static byte[] secret(ByteBuffer in) {
    byte[] secret = new byte[32];
    in.get(32, secret);
    return secret;
  }
}
