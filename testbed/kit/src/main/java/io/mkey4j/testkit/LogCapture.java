package io.mkey4j.testkit;

import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.AppenderBase;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/** Collects what a logger and those below it say, on any thread, and keeps it off the console. */
public final class LogCapture implements AutoCloseable {
  private final Logger logger;
  private final ch.qos.logback.classic.@Nullable Level oldLevel;
  private final boolean wasAdditive;
  private final Queue<String> lines = new ConcurrentLinkedQueue<>();
  private final AppenderBase<ILoggingEvent> appender =
      new AppenderBase<>() {
        @Override
        protected void append(ILoggingEvent event) {
          lines.add(event.getFormattedMessage());
        }
      };

  private LogCapture(Logger logger, Level level) {
    this.logger = logger;
    oldLevel = logger.getLevel();
    wasAdditive = logger.isAdditive();
    appender.setContext(logger.getLoggerContext());
    appender.start();
    logger.addAppender(appender);
    logger.setAdditive(false);
    logger.setLevel(ch.qos.logback.classic.Level.convertAnSLF4JLevel(level));
  }

  /** Sets the logger to {@code level} until close. */
  public static LogCapture of(String loggerName, Level level) {
    return new LogCapture((Logger) LoggerFactory.getLogger(loggerName), level);
  }

  /** The formatted messages so far, oldest first. */
  public List<String> lines() {
    return List.copyOf(lines);
  }

  @Override
  public void close() {
    if (logger.detachAppender(appender)) {
      logger.setLevel(oldLevel);
      logger.setAdditive(wasAdditive);
    }
  }
}
