package io.mkey4j.netty;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.util.Version;
import io.netty.util.internal.PlatformDependent;
import java.io.PrintWriter;
import java.util.stream.Stream;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.EngineFilter;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;
import org.junit.platform.launcher.listeners.SummaryGeneratingListener;
import org.junit.platform.launcher.listeners.TestExecutionSummary;

/** Says what this JVM really has, and runs the module's tests in it. */
final class MatrixChild {
  private MatrixChild() {}

  public static void main(String[] arguments) {
    System.out.printf(
        "java=%s unsafe=%s netty=%s%n",
        Runtime.version().feature(),
        PlatformDependent.hasUnsafe(),
        Version.identify().get("netty-buffer").artifactVersion());
    SummaryGeneratingListener listener = new SummaryGeneratingListener();
    LauncherFactory.create()
        .execute(
            LauncherDiscoveryRequestBuilder.request()
                .selectors(
                    Stream.of(
                            AllocatorTest.class,
                            LeaseTest.class,
                            EchoTest.class,
                            ChannelsTest.class,
                            ByteBufContract.class)
                        .map(DiscoverySelectors::selectClass)
                        .toList())
                .filters(EngineFilter.includeEngines("junit-jupiter"))
                .build(),
            listener);
    TestExecutionSummary summary = listener.getSummary();
    summary.printFailuresTo(new PrintWriter(System.err, true, UTF_8), 20);
    System.out.printf(
        "passed=%s skipped=%s%n",
        summary.getTestsSucceededCount(),
        summary.getTestsSkippedCount() + summary.getTestsAbortedCount());
    System.exit(summary.getTotalFailureCount() == 0 ? 0 : 1);
  }
}
