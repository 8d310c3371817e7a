package io.mkey4j.mlx5.internal.command;

import io.mkey4j.mlx5.internal.command.Commands.Export;
import io.mkey4j.mlx5.internal.command.Commands.Header;
import io.mkey4j.mlx5.internal.command.Commands.Import;
import java.nio.ByteBuffer;
import java.security.SecureRandom;

/** What names an exported key to another function of the adapter. */
public final class ExportedObject {
  public static final int SECRET_SIZE = 32;

  private static final SecureRandom RANDOM = new SecureRandom();

  private final int vhcaId;
  private final int index;
  private final byte[] secret;

  public ExportedObject(int vhcaId, int index, byte[] secret) {
    this.vhcaId = vhcaId;
    this.index = index;
    this.secret = secret.clone();
  }

  public static ExportedObject withRandomSecret(int vhcaId, int index) {
    byte[] secret = new byte[SECRET_SIZE];
    RANDOM.nextBytes(secret);
    return new ExportedObject(vhcaId, index, secret);
  }

  public int vhcaId() {
    return vhcaId;
  }

  public int index() {
    return index;
  }

  public byte[] secret() {
    return secret.clone();
  }

  public byte[] exportCommand() {
    byte[] bytes = new byte[Export.SIZE];
    ByteBuffer command = ByteBuffer.wrap(bytes);
    Header.OPCODE.set(command, Export.OPCODE);
    Export.TYPE.set(command, Export.TYPE_MKEY);
    Export.INDEX.set(command, index);
    command.put(Export.SECRET.byteOffset(), secret);
    return bytes;
  }

  public byte[] importCommand(int pdn) {
    byte[] bytes = new byte[Import.SIZE];
    ByteBuffer command = ByteBuffer.wrap(bytes);
    Header.OPCODE.set(command, Import.OPCODE);
    Import.TYPE.set(command, Export.TYPE_MKEY);
    Import.IS_ALIAS.set(command, 1);
    Import.VHCA_ID.set(command, vhcaId);
    Import.INDEX.set(command, index);
    command.put(Import.SECRET.byteOffset(), secret);
    Import.PD.set(command, pdn);
    return bytes;
  }
}
