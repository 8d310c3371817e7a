/** Makes and counts one adapter's regions and keys. */
package io.mkey4j.ksm.internal.device;
