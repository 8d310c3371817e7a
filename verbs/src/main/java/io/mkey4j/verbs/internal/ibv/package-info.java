/** The binding of devices and memory regions in libibverbs. */
package io.mkey4j.verbs.internal.ibv;
