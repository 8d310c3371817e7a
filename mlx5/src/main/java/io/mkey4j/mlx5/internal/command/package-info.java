/** Encodes firmware commands, with no native call. */
package io.mkey4j.mlx5.internal.command;
