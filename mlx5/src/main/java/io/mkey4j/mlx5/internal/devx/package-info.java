/** Binds libmlx5, and makes keys through it. */
package io.mkey4j.mlx5.internal.devx;
