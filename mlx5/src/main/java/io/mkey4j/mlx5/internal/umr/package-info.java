/** Binds and invalidates keys by work requests, in place of firmware commands. */
package io.mkey4j.mlx5.internal.umr;
