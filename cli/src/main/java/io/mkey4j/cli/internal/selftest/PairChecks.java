package io.mkey4j.cli.internal.selftest;

import io.mkey4j.cli.internal.device.Failure;
import io.mkey4j.ksm.Settings;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.internal.ibv.VerbsPd;
import io.mkey4j.verbs.internal.qp.Connections;
import io.mkey4j.verbs.internal.qp.QueueConnection;
import io.mkey4j.verbs.internal.qp.QueuePath;
import io.mkey4j.verbs.internal.qp.QueuePeer;
import io.mkey4j.verbs.internal.util.Ranges;
import io.mkey4j.verbs.internal.util.Teardown;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** The checks between two processes. Each in turn offers its keys while the other proves them. */
public final class PairChecks implements MemoryAccessor {
  private static final byte[] NOTHING = {};

  private final VerbsPd pd;
  private final QueuePath path;
  private final Settings settings;
  private final Duration timeout;
  private final Control control;
  private final List<Outcome> outcomes = new ArrayList<>();
  private @Nullable CheckFixture offered;
  private @Nullable QueueConnection responder;

  public PairChecks(
      VerbsPd pd, QueuePath path, Settings settings, Duration timeout, Control control) {
    this.pd = pd;
    this.path = path;
    this.settings = settings;
    this.timeout = timeout;
    this.control = control;
  }

  public List<Outcome> run(boolean listener, List<String> required) {
    if (listener) {
      outcomes.add(Outcome.of("serve", true, this::serve));
    }
    if (!control.broken()) {
      outcomes.add(Outcome.of("drive", true, () -> drive(required)));
    }
    if (!listener && !control.broken()) {
      outcomes.add(Outcome.of("serve", true, this::serve));
    }
    return outcomes;
  }

  @Override
  public byte[] get(long offset, int length) {
    return control
        .ask(
            Control.Type.GET,
            ByteBuffer.allocate(8).putInt(Math.toIntExact(offset)).putInt(length).array())
        .array();
  }

  @Override
  public void put(long offset, byte[] bytes) {
    control.ask(
        Control.Type.PUT,
        ByteBuffer.allocate(4 + bytes.length).putInt(Math.toIntExact(offset)).put(bytes).array());
  }

  private String drive(List<String> required) {
    List<Outcome> mine = new ArrayList<>();
    try (QueuePeer peer = new QueuePeer(pd, this::connect, () -> {}, timeout)) {
      KeyVerifier verifier = new KeyVerifier(peer, pd.attributes().atomics());
      for (KeyCase keyCase : KeyCase.all()) {
        if (control.broken()) {
          break;
        }
        mine.add(
            Outcome.of(
                "peer." + keyCase.name(),
                required.contains(keyCase.feature()),
                () -> {
                  Offer offer = Offer.decode(control.ask(Control.Type.OFFER, utf8(keyCase.name())));
                  String proved = verifier.prove(offer, this);
                  control.ask(Control.Type.REVOKE, NOTHING);
                  verifier.revoked(offer.key());
                  return proved + "; revoked";
                }));
      }
      mine.add(LocalChecks.bytesMoved(verifier.moved()));
    }
    outcomes.addAll(mine);
    control.send(
        Control.Type.DONE,
        utf8(
            mine.stream()
                .filter(each -> each.status() == Outcome.Status.FAILED)
                .map(Outcome::name)
                .collect(Collectors.joining(", "))));
    return "the peer has the results for its keys";
  }

  private QueueConnection connect() {
    QueueConnection pair = Connections.open(pd, path);
    try {
      join(pair, control.ask(Control.Type.CONNECT, pair.address()));
      return pair;
    } catch (Throwable e) {
      Teardown.undo(e, pair::close);
      throw e;
    }
  }

  private String serve() {
    try {
      Control.Message request = control.receive();
      for (; request.type() != Control.Type.DONE; request = control.receive()) {
        reply(request);
      }
      String failed = Control.text(request.body());
      if (!failed.isEmpty()) {
        throw new Failure("these failed at the peer: " + failed);
      }
      return "the peer found no fault in this side's keys";
    } finally {
      Teardown.all(this::hangUp, this::withdraw);
    }
  }

  private void reply(Control.Message request) {
    byte[] body;
    Control.Type type = Control.Type.OK;
    try {
      body = answer(request.type(), request.body());
    } catch (Skip e) {
      type = Control.Type.SKIP;
      body = utf8((e.optional ? "?" : "!") + e.getMessage());
    } catch (Throwable e) {
      Outcome failure =
          Outcome.of(
              "serve." + request.type().name().toLowerCase(Locale.ROOT),
              true,
              () -> {
                throw e;
              });
      if (outcomes.size() > KeyCase.all().size()) {
        throw e;
      }
      outcomes.add(failure);
      type = Control.Type.ERROR;
      body = utf8(failure.detail());
    }
    control.send(type, body);
  }

  private byte[] answer(Control.Type type, ByteBuffer body) {
    switch (type) {
      case OFFER -> {
        String name = Control.text(body);
        KeyCase keyCase =
            KeyCase.all().stream()
                .filter(each -> each.name().equals(name))
                .findFirst()
                .orElseThrow(() -> new Skip("this release has no such check", false));
        withdraw();
        offered = new CheckFixture(pd, settings);
        return keyCase.make().apply(offered).encode();
      }
      case CONNECT -> {
        hangUp();
        QueueConnection pair = Connections.open(pd, path);
        responder = pair;
        join(pair, body);
        return pair.address();
      }
      case GET -> {
        int offset = body.getInt();
        int length = body.getInt();
        Ranges.checkPart(offset, length, CheckFixture.SIZE);
        Ranges.checkPart(0, length, Control.MAX_BODY);
        return MemoryAccessor.of(offered().memory).get(offset, length);
      }
      case PUT -> {
        int offset = body.getInt();
        byte[] bytes = new byte[body.remaining()];
        body.get(bytes);
        Ranges.checkPart(offset, bytes.length, CheckFixture.SIZE);
        MemoryAccessor.of(offered().memory).put(offset, bytes);
      }
      case REVOKE -> offered().revoke();
      default -> throw new Failure(type + " is not a request");
    }
    return NOTHING;
  }

  private CheckFixture offered() {
    if (offered == null) {
      throw new Failure("no key is on offer");
    }
    return offered;
  }

  private void withdraw() {
    CheckFixture old = offered;
    offered = null;
    if (old != null) {
      old.close();
    }
  }

  private void hangUp() {
    if (responder != null) {
      responder.close();
    }
  }

  private static void join(Connection connection, ByteBuffer far) {
    byte[] address = new byte[far.remaining()];
    far.get(address);
    connection.connect(address);
  }

  private static byte[] utf8(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }
}
