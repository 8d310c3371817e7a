package io.mkey4j.testkit;

import static java.util.Objects.requireNonNull;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.mkey4j.mlx5.internal.command.Commands;
import io.mkey4j.mlx5.internal.command.Field;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Linux declares each bit of a firmware command as one byte of a struct. */
@Tag("headers")
class CommandFieldsTest {
  @Test
  void everyFieldThatLinuxDeclaresHasItsOffsetAndWidth() throws IOException {
    HeaderCheck check = linux();
    for (var constant : HeaderCheck.constants(Commands.class)) {
      if (HeaderCheck.valueOf(constant) instanceof Field field && field.struct() != null) {
        expect(check, field.struct(), field.member(), field.offset(), field.width());
      }
    }
    check.verify("gcc");
  }

  @Test
  void opcodesSizesAndModesAreThoseOfLinux() throws IOException {
    linux()
        .expect(
            "Header.SIZE",
            "sizeof(struct mlx5_ifc_query_hca_cap_in_bits) / 8",
            Commands.Header.SIZE)
        .expect("Caps.OPCODE", "MLX5_CMD_OP_QUERY_HCA_CAP", Commands.Caps.OPCODE)
        .expect(
            "Caps.PAGE_SIZE",
            "sizeof(union mlx5_ifc_hca_cap_union_bits) / 8",
            Commands.Caps.PAGE_SIZE)
        .expect("CreateKey.OPCODE", "MLX5_CMD_OP_CREATE_MKEY", Commands.CreateKey.OPCODE)
        .expect(
            "CreateKey.SIZE",
            "sizeof(struct mlx5_ifc_create_mkey_in_bits) / 8",
            Commands.CreateKey.SIZE)
        .expect("QueryKey.OPCODE", "MLX5_CMD_OP_QUERY_MKEY", Commands.QueryKey.OPCODE)
        .expect(
            "QueryKey's size",
            "sizeof(struct mlx5_ifc_query_mkey_in_bits) / 8",
            Commands.Header.SIZE)
        .expect(
            "QueryKey.REPLY_SIZE",
            "sizeof(struct mlx5_ifc_query_mkey_out_bits) / 8",
            Commands.QueryKey.REPLY_SIZE)
        .expect("CreateKey.MODE_KLM", "MLX5_MKC_ACCESS_MODE_KLMS", Commands.CreateKey.MODE_KLM)
        .expect("CreateKey.MODE_KSM", "MLX5_MKC_ACCESS_MODE_KSM", Commands.CreateKey.MODE_KSM)
        .verify("gcc");
  }

  @ParameterizedTest
  @CsvSource({"1, 16, offset", "0, 15, width"})
  void wrongLayoutFails(int offset, int width, String wrong) {
    HeaderCheck check = linux();
    expect(check, "create_mkey_in", "opcode", offset, width);

    assertThatThrownBy(() -> check.verify("gcc"))
        .hasMessageContaining("static assertion failed: \"create_mkey_in.opcode " + wrong);
  }

  private static void expect(
      HeaderCheck check, String struct, String member, int offset, int width) {
    String type = "struct mlx5_ifc_" + struct + "_bits";
    String name = struct + "." + member;
    check.expect(name + " offset", "offsetof(%s, %s)".formatted(type, member), offset);
    check.expect(name + " width", "sizeof(((%s *)0)->%s)".formatted(type, member), width);
  }

  private static HeaderCheck linux() {
    String include =
        requireNonNull(System.getProperty("testbed.linux.include"), "use testbed/run headers");
    return new HeaderCheck()
        .search(Path.of(include))
        .include("linux/types.h")
        .declare("typedef __u8 u8;")
        .declare("#define DECLARE_FLEX_ARRAY(type, name) type name[0]")
        .declare("#define BIT(n) (1UL << (n))")
        .declare("#define BIT_ULL(n) (1ULL << (n))")
        .include("linux/mlx5/mlx5_ifc.h");
  }
}
