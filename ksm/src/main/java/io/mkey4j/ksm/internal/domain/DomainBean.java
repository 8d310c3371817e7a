package io.mkey4j.ksm.internal.domain;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.KeyDomainMXBean;
import java.lang.management.ManagementFactory;
import java.util.concurrent.ThreadLocalRandom;
import javax.management.JMException;
import javax.management.ObjectName;
import javax.management.StandardMBean;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Puts a domain into the platform's MBean server. Load it only in a runtime that has {@code
 * java.management}.
 */
final class DomainBean {
  private static final Logger LOG = LoggerFactory.getLogger(KeyDomain.class);

  private DomainBean() {}

  /** It is taken out again when the domain has gone. */
  static void register(Domain domain, KeyDomainMXBean view) {
    try {
      // Each class loader counts for itself, so a counter would repeat.
      ObjectName name =
          new ObjectName(
              "io.mkey4j:type=KeyDomain,device=%s,id=%x"
                  .formatted(
                      view.getDevice().replaceAll("[^\\w.-]", "_"),
                      ThreadLocalRandom.current().nextLong()));
      domain.whenDeallocated(() -> unregister(name));
      ManagementFactory.getPlatformMBeanServer()
          .registerMBean(new StandardMBean(view, KeyDomainMXBean.class, true), name);
    } catch (JMException | SecurityException e) {
      LOG.info("{} has no MXBean, so mkey4j inspect will not show it: {}", domain, e.toString());
    }
  }

  private static void unregister(ObjectName name) {
    try {
      ManagementFactory.getPlatformMBeanServer().unregisterMBean(name);
    } catch (JMException | SecurityException neverThere) {
      // Then nothing is left.
    }
  }
}
