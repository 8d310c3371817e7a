package io.mkey4j.cli.internal.device;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.ProgressListener;
import io.mkey4j.ksm.Registration;

/** Memory that a command registers, and looks at without the card. */
public interface TestMemory extends AutoCloseable {
  long address();

  /** What it is, for people: the words after its size. */
  String describe();

  Registration register(KeyDomain domain, long size, ProgressListener progress);

  byte[] get(long address, int length);

  void put(long address, byte[] bytes);

  @Override
  void close();
}
