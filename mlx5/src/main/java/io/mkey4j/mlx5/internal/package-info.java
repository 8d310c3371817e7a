/** The DevX binding and the bytes of its commands. Outside the API promise. */
package io.mkey4j.mlx5.internal;
