/** Socket channels that move their bytes by RDMA. */
package io.mkey4j.netty.internal.wire;
