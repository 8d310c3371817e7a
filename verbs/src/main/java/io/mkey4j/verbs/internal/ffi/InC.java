package io.mkey4j.verbs.internal.ffi;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** The C expression that a constant must equal. The header tests compile every one of them. */
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.FIELD)
public @interface InC {
  String value();

  /** The headers that a class's expressions need. */
  @Retention(RetentionPolicy.RUNTIME)
  @Target(ElementType.TYPE)
  @interface Headers {
    String[] value();

    /** False for a binding that is never used there. */
    boolean aarch64() default true;

    /** The same for the other platform. */
    boolean x86() default true;
  }
}
