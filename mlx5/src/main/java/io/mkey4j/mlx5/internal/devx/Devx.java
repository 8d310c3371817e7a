package io.mkey4j.mlx5.internal.devx;

import io.mkey4j.mlx5.internal.command.Capabilities;
import io.mkey4j.mlx5.internal.command.Commands.CreateKey;
import io.mkey4j.mlx5.internal.command.Commands.Header;
import io.mkey4j.mlx5.internal.command.Commands.Import;
import io.mkey4j.mlx5.internal.command.DevxChannel;
import io.mkey4j.mlx5.internal.command.DevxKey;
import io.mkey4j.mlx5.internal.command.ExportedObject;
import io.mkey4j.mlx5.internal.command.Firmware;
import io.mkey4j.mlx5.internal.command.KeyLayout;
import io.mkey4j.mlx5.internal.command.KeyState;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.internal.os.Errno;
import io.mkey4j.verbs.internal.os.LibcAbi;
import io.mkey4j.verbs.internal.seam.Pd;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Indirect keys on one PD whose DevX has been proved to work. Safe across threads. */
public final class Devx {
  private final Firmware firmware;
  private final int pdn;
  private final Capabilities capabilities;
  private @Nullable RdmaException listRefusal;
  private Consumer<Runnable> releaser = Runnable::run;

  Devx(DevxChannel channel) {
    firmware = new Firmware(channel);
    pdn = channel.pdn();
    capabilities = Capabilities.query(firmware);
  }

  /**
   * Queries the device and makes trial keys, because a context without DevX still answers queries.
   *
   * @throws RdmaException saying why KSM keys cannot be had; after a shortage, try again
   */
  public static Devx prove(Pd pd) {
    return prove(pd, Runnable::run);
  }

  /** The same, where {@code releaser} runs the releases of this and later trials. */
  public static Devx prove(Pd pd, Consumer<Runnable> releaser) {
    Devx devx = new Devx(Mlx5.channel(pd));
    devx.releaser = releaser;
    if (devx.capabilities.relaxedOnly()) {
      pd.relaxEveryRegion();
    }
    if (!devx.capabilities.ksm()) {
      throw new RdmaException(
          RdmaException.Reason.UNSUPPORTED, "firmware lacks the fixed_buffer_size capability");
    }
    try (ScratchRegion scratch = new ScratchRegion(pd, Access.LOCAL_READ, releaser)) {
      devx.create(scratch.layout(), Access.LOCAL_READ, 0, 0).destroy();
      try {
        devx.create(scratch.list(), Access.LOCAL_READ, 0, 0).destroy();
      } catch (RdmaException e) {
        devx.listRefusal = unlessShortage(e);
      }
    } catch (RdmaException e) {
      String hint =
          e.errno() == LibcAbi.EINVAL
              ? "; a context without DevX answers so (see the firmware option UCTX_EN)"
              : "";
      throw Errno.explained(e, e.reason(), "a trial DevX key failed: " + e.getMessage() + hint);
    }
    return devx;
  }

  /** Releases what a trial has made. */
  public void releaseTrial(Runnable release) {
    releaser.accept(release);
  }

  // A shortage says nothing for or against the form of a command.
  private static RdmaException unlessShortage(RdmaException refusal) {
    if (refusal.isShortage()) {
      throw refusal;
    }
    return refusal;
  }

  public int pdn() {
    return pdn;
  }

  public Capabilities capabilities() {
    return capabilities;
  }

  /**
   * Sends CREATE_MKEY.
   *
   * @param tag the low 8 bits of the key
   * @param index the high 24 bits, or 0 to let firmware pick
   */
  public DevxKey create(KeyLayout layout, Access access, int tag, int index) {
    return firmware.create(
        () ->
            "CREATE_MKEY(%s, start=0x%x, length=%s, entries=%s, access=%s)"
                .formatted(
                    layout.mode(),
                    layout.start(),
                    layout.length(),
                    layout.entries().size(),
                    access),
        layout.encode(pdn, access, tag, index, capabilities.relaxedOnly()),
        Header.SIZE,
        reply -> (int) CreateKey.INDEX.get(reply) << 8 | tag);
  }

  /**
   * Makes a key for UMR requests to bind. The command is that of {@code mlx5dv_create_mkey}, which
   * is not called because it cannot set relaxed ordering.
   */
  public DevxKey createFree() {
    return firmware.create(
        () -> "CREATE_MKEY(free)",
        KeyLayout.encodeFree(pdn, capabilities.relaxedOnly()),
        Header.SIZE,
        reply -> (int) CreateKey.INDEX.get(reply) << 8);
  }

  public KeyState query(DevxKey key) {
    return KeyState.query(firmware, key);
  }

  /** Lets other functions of the adapter import a key, given a fresh random secret. */
  public ExportedObject export(int key) {
    ExportedObject object = ExportedObject.withRandomSecret(capabilities.vhcaId(), key >>> 8);
    firmware.general("ALLOW_OTHER_VHCA_ACCESS", object.exportCommand(), Header.SIZE);
    return object;
  }

  /** What the trial KLM key met, since no capability announces them; null if it was made. */
  public @Nullable RdmaException listRefusal() {
    return listRefusal;
  }

  /** Exports a trial key that has no rights, and throws if that fails. */
  public void proveExport(Pd pd) {
    try (ScratchRegion scratch = new ScratchRegion(pd, Access.LOCAL_READ, releaser)) {
      DevxKey trial = create(scratch.layout(), Access.LOCAL_READ, 0, 0);
      try {
        export(trial.value());
      } finally {
        trial.destroy();
      }
    }
  }

  /** Makes an alias of an exported key in this PD. */
  public DevxKey importKey(ExportedObject object, int tag) {
    String command = "the alias of a key of function " + object.vhcaId();
    return firmware.create(
        () -> command,
        object.importCommand(pdn),
        Import.SIZE,
        reply -> {
          long status = Import.STATUS.get(reply);
          if (status != 0) {
            throw new RdmaException(
                RdmaException.Reason.FIRMWARE, command + " came back with alias status " + status);
          }
          return (int) Import.NEW_INDEX.get(reply) << 8 | tag;
        });
  }
}
