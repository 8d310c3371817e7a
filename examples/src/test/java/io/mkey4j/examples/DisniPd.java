package io.mkey4j.examples;

import com.ibm.disni.verbs.IbvPd;
import com.ibm.disni.verbs.RdmaCm;
import com.ibm.disni.verbs.RdmaProvider;
import com.ibm.disni.verbs.RdmaVerbs;
import com.ibm.disni.verbs.impl.NatObject;
import java.io.IOException;

/** A native PD as DiSNI holds it, made without libdisni.so. */
final class DisniPd extends IbvPd implements NatObject {
  private final long pointer;

  private DisniPd(long pointer) throws IOException {
    super(null);
    this.pointer = pointer;
  }

  static IbvPd of(long pointer) {
    try {
      // The constructor asks the provider for verbs, and the stock one loads the native library.
      var provider = RdmaProvider.class.getDeclaredField("provider");
      provider.setAccessible(true);
      provider.set(null, new NoProvider());
      return new DisniPd(pointer);
    } catch (IOException | ReflectiveOperationException e) {
      throw new AssertionError(e);
    }
  }

  @Override
  public long getObjId() {
    return pointer;
  }

  private static final class NoProvider extends RdmaProvider {
    @Override
    public RdmaCm openCm() {
      return null;
    }

    @Override
    public RdmaVerbs openVerbs() {
      return null;
    }

    @Override
    public int getVersion() {
      return 0;
    }
  }
}
