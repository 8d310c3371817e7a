package io.mkey4j.mlx5.internal.command;

/** Every command field that mkey4j reads or writes, declared once. */
public final class Commands {
  private Commands() {}

  /** What all commands and replies start with. */
  public static final class Header {
    public static final int SIZE = 16;
    public static final Field OPCODE = new Field("query_hca_cap_in", "opcode", 0, 16);
    public static final Field OP_MOD = new Field("query_hca_cap_in", "op_mod", 0x30, 16);
    public static final Field STATUS = new Field("create_mkey_out", "status", 0, 8);
    public static final Field SYNDROME = new Field("create_mkey_out", "syndrome", 0x20, 32);

    private Header() {}
  }

  /** QUERY_HCA_CAP. Offsets are within a page, which follows the reply's header. */
  public static final class Caps {
    public static final int OPCODE = 0x100;
    public static final int PAGE_SIZE = 4096;
    public static final int PAGE_GENERAL = 0;
    public static final int PAGE_ATOMIC = 3;
    public static final int PAGE_GENERAL_2 = 0x20;

    public static final Field HAS_GENERAL_2 = general("hca_cap_2", 0x20, 1);
    public static final Field MAX_INDIRECTION = general("max_indirection", 0x100, 8);
    public static final Field KSM = general("fixed_buffer_size", 0x108, 1);
    public static final Field LOG_MAX_LIST = general("log_max_klm_list_size", 0x11a, 6);
    public static final Field NO_INDIRECT_ATOMICS = general("umr_modify_atomic_disabled", 0x208, 1);
    public static final Field NO_INDIRECT_BINDS = general("umr_indirect_mkey_disabled", 0x209, 1);
    public static final Field ATOMIC = general("atomic", 0x21e, 1);
    public static final Field VHCA_ID = general("vhca_id", 0x30, 16);
    // From UCX's ib_mlx5_ifc.h.
    public static final Field RELAXED_ONLY =
        new Field(null, "mkc_order_write_after_write_ro_only", 0x3a9, 1);
    public static final Field ALIASABLE_OBJECTS =
        general2("cross_vhca_object_to_object_supported", 0xe0, 32);
    public static final int ALIASABLE_MKEY = 0x100;
    public static final Field EXPORTABLE_OBJECTS =
        general2("allowed_object_for_other_vhca_access", 0x100, 64);
    public static final int EXPORTABLE_MKEY = 4;
    public static final Field NAMED_KEYS = new Field(null, "mkey_by_name_reserve", 0x3c0, 1);
    public static final Field LOG_NAMED_KEYS =
        new Field(null, "mkey_by_name_reserve_log_size", 0x3c2, 6);
    public static final Field NAMED_KEYS_BASE =
        new Field(null, "mkey_by_name_reserve_base", 0x3c8, 24);
    public static final Field ATOMIC_SIZES = new Field("atomic_caps", "atomic_size_qp", 0xb0, 16);
    public static final Field LOG_MIN_ENTITY = general2("log_min_mkey_entity_size", 0x1ab, 5);
    public static final Field LOG_MIN_KSM_ENTITY =
        general2("min_mkey_log_entity_size_fixed_buffer", 0x38b, 5);
    public static final Field LOG_MIN_KSM_ENTITY_VALID =
        general2("min_mkey_log_entity_size_fixed_buffer_valid", 0x401, 1);

    private Caps() {}

    private static Field general(String member, int offset, int width) {
      return new Field("cmd_hca_cap", member, offset, width);
    }

    private static Field general2(String member, int offset, int width) {
      return new Field("cmd_hca_cap_2", member, offset, width);
    }
  }

  /** CREATE_MKEY. */
  public static final class CreateKey {
    public static final int OPCODE = 0x200;
    public static final int SIZE = 272;
    public static final int ENTRY_SIZE = 16;
    public static final int MODE_KLM = 2;
    public static final int MODE_KSM = 3;
    public static final int ANY_QP = 0xffffff;

    public static final Field CHOSEN_INDEX = new Field(null, "input_mkey_index", 0x48, 24);
    public static final Field FREE = context("free", 0x81, 1);
    public static final Field RELAXED_WRITES = context("relaxed_ordering_write", 0x8d, 1);
    public static final Field UMR_ENABLED = context("umr_en", 0x90, 1);
    public static final Field ATOMIC = context("a", 0x91, 1);
    public static final Field REMOTE_WRITE = context("rw", 0x92, 1);
    public static final Field REMOTE_READ = context("rr", 0x93, 1);
    public static final Field LOCAL_WRITE = context("lw", 0x94, 1);
    public static final Field LOCAL_READ = context("lr", 0x95, 1);
    public static final Field MODE = context("access_mode_1_0", 0x96, 2);
    public static final Field QPN = context("qpn", 0xa0, 24);
    public static final Field TAG = context("mkey_7_0", 0xb8, 8);
    public static final Field PD = context("pd", 0xe8, 24);
    public static final Field START = context("start_addr", 0x100, 64);
    public static final Field LENGTH = context("len", 0x140, 64);
    public static final Field LIST_SIZE = context("translations_octword_size", 0x220, 32);
    // Older headers lack the top bit, which stays 0 for sizes up to 2^31.
    public static final Field LOG_ENTITY = context("log_page_size", 0x25a, 6);
    public static final Field LIST_ACTUAL_SIZE =
        new Field("create_mkey_in", "translations_octword_actual_size", 0x300, 32);
    // An entry is struct mlx5_klm of qp.h. Its bytes are compared with UCX's.
    public static final Field ENTRY_BYTES = new Field(null, "byte_count", 0, 32);
    public static final Field ENTRY_KEY = new Field(null, "key", 0x20, 32);
    public static final Field ENTRY_ADDRESS = new Field(null, "va", 0x40, 64);
    public static final Field INDEX = new Field("create_mkey_out", "mkey_index", 0x48, 24);

    private CreateKey() {}

    private static Field context(String member, int offset, int width) {
      return new Field("create_mkey_in", "memory_key_mkey_entry." + member, offset, width);
    }
  }

  /** QUERY_MKEY. */
  public static final class QueryKey {
    public static final int OPCODE = 0x201;
    public static final int REPLY_SIZE = 304;

    public static final Field INDEX = new Field("query_mkey_in", "mkey_index", 0x48, 24);

    public static final Field FREE = context("free", 0x81, 1);
    public static final Field ATOMIC = context("a", 0x91, 1);
    public static final Field REMOTE_WRITE = context("rw", 0x92, 1);
    public static final Field REMOTE_READ = context("rr", 0x93, 1);
    public static final Field START = context("start_addr", 0x100, 64);
    public static final Field LENGTH = context("len", 0x140, 64);

    private QueryKey() {}

    private static Field context(String member, int offset, int width) {
      return new Field("query_mkey_out", "memory_key_mkey_entry." + member, offset, width);
    }
  }

  /** ALLOW_OTHER_VHCA_ACCESS. */
  public static final class Export {
    public static final int OPCODE = 0xb16;
    public static final int SIZE = 64;
    public static final int TYPE_MKEY = 0xff01;
    public static final Field TYPE = field("object_type_to_be_accessed", 0x90, 16);
    public static final Field INDEX = field("object_id_to_be_accessed", 0xa0, 32);
    public static final Field SECRET = field("access_key_raw", 0x100, 256);

    private Export() {}

    private static Field field(String member, int offset, int width) {
      return new Field("allow_other_vhca_access_in", member, offset, width);
    }
  }

  /** CREATE_GENERAL_OBJECT, for an alias of an exported key. The reply has the same layout. */
  public static final class Import {
    public static final int OPCODE = 0xa00;
    public static final int SIZE = 80;
    public static final Field TYPE = field("hdr.obj_type", 0x30, 16);
    public static final Field IS_ALIAS = field("hdr.op_param.create.alias_object", 0x60, 1);
    public static final Field VHCA_ID = field("alias_ctx.vhca_id_to_be_accessed", 0x80, 16);
    public static final Field STATUS = field("alias_ctx.status", 0x9d, 3);
    public static final Field INDEX = field("alias_ctx.object_id_to_be_accessed", 0xa0, 32);
    public static final Field SECRET = field("alias_ctx.access_key_raw", 0x100, 256);
    // The first word of the metadata, which Linux leaves undivided.
    public static final Field PD = new Field(null, "metadata", 0x200, 32);
    public static final Field NEW_INDEX = new Field("general_obj_out_cmd_hdr", "obj_id", 0x40, 32);

    private Import() {}

    private static Field field(String member, int offset, int width) {
      return new Field("create_alias_obj_in", member, offset, width);
    }
  }
}
