package io.mkey4j.ksm;

import java.io.IOException;
import java.io.InputStream;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Pattern;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Handle;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;

/**
 * Loads a copy of the library in which every allocation, capturing lambda and start of a thread is
 * a step that can be made to fail.
 */
public final class FaultInjector extends ClassLoader {
  private static final AtomicInteger COUNTDOWN = new AtomicInteger();
  private static final Pattern LIBRARY =
      Pattern.compile("io\\.mkey4j\\.(ksm|mlx5|verbs)\\.(?!.*Test).*");

  FaultInjector() {
    super(FaultInjector.class.getClassLoader());
  }

  /** Makes the nth step from now fail, on any thread. */
  public static void failStep(int nth) {
    COUNTDOWN.set(nth);
  }

  /** Stops failing, and says whether the step was reached. */
  public static boolean disarm() {
    return COUNTDOWN.getAndSet(0) == 0;
  }

  public static void step() {
    if (COUNTDOWN.getAndUpdate(left -> Math.max(0, left - 1)) == 1) {
      throw new OutOfMemoryError("injected");
    }
  }

  @Override
  protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
    if (!name.startsWith("io.mkey4j.") || name.equals(FaultInjector.class.getName())) {
      return super.loadClass(name, resolve);
    }
    synchronized (getClassLoadingLock(name)) {
      Class<?> loaded = findLoadedClass(name);
      if (loaded != null) {
        return loaded;
      }
      try (InputStream in = getResourceAsStream(name.replace('.', '/') + ".class")) {
        if (in == null) {
          throw new ClassNotFoundException(name);
        }
        byte[] bytes =
            LIBRARY.matcher(name).matches() ? withSteps(in.readAllBytes()) : in.readAllBytes();
        return defineClass(name, bytes, 0, bytes.length);
      } catch (IOException e) {
        throw new ClassNotFoundException(name, e);
      }
    }
  }

  private static byte[] withSteps(byte[] original) {
    ClassWriter writer = new ClassWriter(0);
    new ClassReader(original)
        .accept(
            new ClassVisitor(Opcodes.ASM9, writer) {
              @Override
              public MethodVisitor visitMethod(
                  int access,
                  String name,
                  String descriptor,
                  String signature,
                  String[] exceptions) {
                MethodVisitor next =
                    super.visitMethod(access, name, descriptor, signature, exceptions);
                // A class that failed to initialise could not be tried again.
                return name.equals("<clinit>") ? next : new Steps(next);
              }
            },
            0);
    return writer.toByteArray();
  }

  private static final class Steps extends MethodVisitor {
    Steps(MethodVisitor next) {
      super(Opcodes.ASM9, next);
    }

    @Override
    public void visitTypeInsn(int opcode, String type) {
      super.visitTypeInsn(opcode, type);
      stepIf(opcode == Opcodes.NEW || opcode == Opcodes.ANEWARRAY);
    }

    @Override
    public void visitIntInsn(int opcode, int operand) {
      super.visitIntInsn(opcode, operand);
      stepIf(opcode == Opcodes.NEWARRAY);
    }

    @Override
    public void visitInvokeDynamicInsn(
        String name, String descriptor, Handle bootstrap, Object... arguments) {
      super.visitInvokeDynamicInsn(name, descriptor, bootstrap, arguments);
      stepIf(!descriptor.startsWith("()"));
    }

    @Override
    public void visitMethodInsn(
        int opcode, String owner, String name, String descriptor, boolean isInterface) {
      stepIf(owner.equals("java/lang/Thread") && name.equals("start"));
      super.visitMethodInsn(opcode, owner, name, descriptor, isInterface);
    }

    private void stepIf(boolean isStep) {
      if (isStep) {
        super.visitMethodInsn(
            Opcodes.INVOKESTATIC, Type.getInternalName(FaultInjector.class), "step", "()V", false);
      }
    }
  }
}
