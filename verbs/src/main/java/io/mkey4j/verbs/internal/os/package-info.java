/** Every libc call that is not the loader's. */
package io.mkey4j.verbs.internal.os;
