package io.mkey4j.bench;

import com.google.gson.Gson;
import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.TreeMap;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Measures every contender once in each round, and takes ratios within a round, so that a machine
 * whose speed drifts affects both sides. Each round is shuffled, because a run leaves its mark on
 * the next. The first contender is ours.
 */
final class Comparison {
  /** A contender's figures, by name and round; or why it was not run. */
  private static final class Side {
    final String name;
    final Map<String, List<Double>> figures = new TreeMap<>();
    @Nullable String notRun;
    double target;

    Side(String name) {
      this.name = name;
    }

    double[] values(String figure) {
      return figures.getOrDefault(figure, List.of()).stream().mapToDouble(value -> value).toArray();
    }
  }

  private final String group;
  private final String label;
  private final String unit;
  private final List<Side> sides = new ArrayList<>();

  private Comparison(String group, String label, String unit) {
    this.group = group;
    this.label = label;
    this.unit = unit;
  }

  /** A contender that fails is listed as not run, with the reason. */
  static Comparison measure(
      String group,
      String label,
      String unit,
      int warmUps,
      int rounds,
      List<Contender> contenders) {
    Comparison comparison = new Comparison(group, label, unit);
    contenders.forEach(contender -> comparison.sides.add(new Side(contender.name())));
    List<Integer> order = new ArrayList<>(IntStream.range(0, contenders.size()).boxed().toList());
    Random random = new Random(1);
    for (int round = -warmUps; round < rounds; round++) {
      Collections.shuffle(order, random);
      for (int index : order) {
        take(contenders.get(index), comparison.sides.get(index), round >= 0);
      }
    }
    return comparison;
  }

  private static void take(Contender contender, Side side, boolean counts) {
    try {
      if (side.notRun == null) {
        Map<String, Double> figures = contender.measure().call();
        if (counts) {
          figures.forEach(
              (name, value) ->
                  side.figures.computeIfAbsent(name, unused -> new ArrayList<>()).add(value));
        }
      }
    } catch (Exception e) {
      Throwable cause = e;
      // JMH hides a benchmark's own failure among the suppressed ones of a cause.
      while (cause.getCause() != null || cause.getSuppressed().length > 0) {
        cause = cause.getCause() != null ? cause.getCause() : cause.getSuppressed()[0];
      }
      side.notRun = String.valueOf(cause.getMessage());
    }
  }

  /** Sets the least speed, as a multiple of a peer's, that we aim for. */
  Comparison target(String peer, double ratio) {
    side(peer).target = ratio;
    return this;
  }

  /** Adds a side that is computed from a peer's times. */
  Comparison derive(String name, String peer, DoubleUnaryOperator rule) {
    Side derived = new Side(name);
    derived.notRun = side(peer).notRun;
    derived.figures.put(
        Contender.TIME,
        Arrays.stream(side(peer).values(Contender.TIME)).map(rule).boxed().toList());
    sides.add(derived);
    return this;
  }

  boolean oursRan() {
    return sides.get(0).notRun == null;
  }

  /** Our speed as a multiple of a peer's; empty unless both ran. */
  Optional<Spread> speedOver(String peer) {
    if (!oursRan() || side(peer).notRun != null || peer.equals(sides.get(0).name)) {
      return Optional.empty();
    }
    double[] ours = sides.get(0).values(Contender.TIME);
    double[] theirs = side(peer).values(Contender.TIME);
    return Optional.of(
        Spread.of(
            IntStream.range(0, ours.length)
                .mapToDouble(round -> theirs[round] / ours[round])
                .toArray()));
  }

  String text() {
    StringBuilder text = new StringBuilder("%s: %s (%s)%n".formatted(group, label, unit));
    for (Side side : sides) {
      String time =
          side.notRun != null
              ? "not run: " + side.notRun
              : Spread.of(side.values(Contender.TIME)).toString();
      String ratio =
          speedOver(side.name)
              .map(
                  speed ->
                      "speed "
                          + speed
                          + (side.target == 0
                              ? ""
                              : ", target "
                                  + side.target
                                  + (speed.median() >= side.target ? " met" : " MISSED")))
              .orElse("");
      text.append("  %-26s %-34s %s".formatted(side.name, time, ratio).stripTrailing())
          .append('\n');
    }
    return text.toString();
  }

  JsonObject json() {
    Gson gson = new Gson();
    JsonArray all = new JsonArray();
    for (Side side : sides) {
      JsonObject json = new JsonObject();
      json.addProperty("name", side.name);
      if (side.notRun != null) {
        json.addProperty("not_run", side.notRun);
      } else {
        JsonObject figures = new JsonObject();
        side.figures
            .keySet()
            .forEach(name -> figures.add(name, gson.toJsonTree(Spread.of(side.values(name)))));
        json.add("figures", figures);
        json.add("rounds", gson.toJsonTree(side.values(Contender.TIME)));
      }
      speedOver(side.name).ifPresent(speed -> json.add("our_speed", gson.toJsonTree(speed)));
      if (side.target != 0) {
        json.addProperty("target", side.target);
      }
      all.add(json);
    }
    JsonObject json = new JsonObject();
    json.addProperty("group", group);
    json.addProperty("label", label);
    json.addProperty("unit", unit);
    json.add("contenders", all);
    return json;
  }

  private Side side(String name) {
    return sides.stream().filter(side -> side.name.equals(name)).findFirst().orElseThrow();
  }
}
