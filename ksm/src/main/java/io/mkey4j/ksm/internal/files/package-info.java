/** Caches mappings of files, with their keys. */
package io.mkey4j.ksm.internal.files;
